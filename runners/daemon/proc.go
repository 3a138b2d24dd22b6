package daemon

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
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
	return parseSockets(strings.Join(tables, ""))
}

// parseSockets reads any mix of the kernel's tcp, tcp6 and unix tables.
func parseSockets(tables string) runners.Sockets {
	const (
		tcpListening  = "0A"
		unixListening = "00010000"
	)
	var found runners.Sockets
	for line := range strings.Lines(tables) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		at, ok := parseAddress(fields[1])
		switch {
		case fields[3] == unixListening:
			found.Unix = true
		case fields[3] != tcpListening || !ok:
		case at.Addr().IsLoopback():
			found.Loopback = append(found.Loopback, int(at.Port()))
		default:
			found.Open = append(found.Open, int(at.Port()))
		}
	}
	return found
}

// parseAddress reads "0100007F:1538", whose address is in little-endian words of four bytes.
func parseAddress(text string) (netip.AddrPort, bool) {
	address, portText, _ := strings.Cut(text, ":")
	raw, hexErr := hex.DecodeString(address)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), ok && hexErr == nil && portErr == nil
}
