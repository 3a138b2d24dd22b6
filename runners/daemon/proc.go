package daemon

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// proc looks at containers through the host's /proc, which is ten times faster than asking the engine, and never lags.
type proc struct {
	host runners.Host
	// works is set once a container's process has been found there.
	works atomic.Bool
}

func (p *proc) read(ctx context.Context, pid int, file string) ([]byte, error) {
	return p.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/%s", pid, file))
}

// alive reports whether the container's process is alive on the host. Where the
// engine runs in another machine or namespace, that pid is somebody else's.
func (p *proc) alive(ctx context.Context, state runners.State) bool {
	if state.PID == 0 || p.host.Info().OS != "linux" {
		return false
	}
	for _, file := range []string{"mountinfo", "cgroup"} {
		text, err := p.read(ctx, state.PID, file)
		if err != nil {
			return false // a zombie has no mounts either
		}
		if bytes.Contains(text, []byte(state.ID)) {
			p.works.Store(true)
			return true
		}
	}
	return false
}

// oomKills reads the counter of the container's own cgroup, of either version.
func (p *proc) oomKills(ctx context.Context, state runners.State) int {
	groups, _ := p.read(ctx, state.PID, "cgroup")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || !strings.Contains(fields[2], state.ID) {
			continue
		}
		file := "/sys/fs/cgroup" + fields[2] + "/memory.events"
		if fields[1] == "memory" {
			file = "/sys/fs/cgroup/memory" + fields[2] + "/memory.oom_control"
		} else if fields[1] != "" {
			continue
		}
		if counters, err := p.host.ReadFile(ctx, file); err == nil {
			return parseOOMKills(string(counters))
		}
	}
	return 0
}

func parseOOMKills(counters string) int {
	for line := range strings.Lines(counters) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
			kills, _ := strconv.Atoi(count)
			return kills
		}
	}
	return 0
}

func (p *proc) sockets(ctx context.Context, pid int) runners.Sockets {
	read := func(name string) string {
		data, _ := p.read(ctx, pid, "net/"+name) // IPv6 may be off
		return string(data)
	}
	tables := []string{read("unix")}
	for _, family := range []string{"", "6"} {
		// For a table the kernel walks all of the machine's sockets, which takes 10 ms. A count is free.
		if !strings.Contains(read("sockstat"+family), "TCP"+family+": inuse 0") {
			tables = append(tables, read("tcp"+family))
		}
	}
	return posix.ParseSockets(strings.Join(tables, ""))
}
