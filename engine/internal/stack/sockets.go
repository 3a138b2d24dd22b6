package stack

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// sockets is what listens in one network namespace.
type sockets struct {
	tcp []netip.AddrPort
	// unix is set if something listens on a Unix socket.
	unix bool
}

// serves reports whether another container could connect, to one of ports if any are named.
func (s sockets) serves(ports []int) bool {
	return slices.ContainsFunc(s.tcp, func(at netip.AddrPort) bool {
		return !at.Addr().IsLoopback() && (len(ports) == 0 || slices.Contains(ports, int(at.Port())))
	})
}

// initialising reports whether a server that is meant to serve ports can so far be reached only from inside.
func (s sockets) initialising(ports []int) bool {
	private := slices.ContainsFunc(s.tcp, func(at netip.AddrPort) bool { return slices.Contains(ports, int(at.Port())) })
	return len(ports) > 0 && !s.serves(ports) && (s.unix || private)
}

var errBlind = errors.New("its sockets cannot be seen")

// socketReader returns a function that tells what listens in a container. It reads the
// host's /proc where the container shows there, which is ten times faster than a command inside.
func (s *Stack) socketReader(m *member) func(context.Context) (sockets, error) {
	var (
		// What listens in a shared namespace may be anybody's.
		blind    = m.definition.Networking.Mode == "host"
		seenPID  int
		lastExec time.Time
	)
	return func(ctx context.Context) (sockets, error) {
		if blind {
			return sockets{}, errBlind
		}
		if state := m.snapshot(); state.PID != 0 && state.PID == seenPID || s.isOnHost(ctx, state) {
			seenPID = state.PID
			return s.socketsOnHost(ctx, state.PID), nil
		}
		if err := sleep(ctx, 100*time.Millisecond-time.Since(lastExec)); err != nil {
			return sockets{}, err
		}
		var text bytes.Buffer
		read := []string{"cat", "/proc/self/net/tcp", "/proc/self/net/tcp6", "/proc/self/net/unix"}
		exit, err := s.Engine.Exec(ctx, m.key, runners.Exec{Args: read, Streams: runners.Streams{Stdout: &text}})
		lastExec = time.Now()
		if blind = err == nil && (exit == 126 || exit == 127); blind {
			return sockets{}, errBlind
		}
		return parseSockets(text.String()), err
	}
}

func (s *Stack) socketsOnHost(ctx context.Context, pid int) sockets {
	read := func(name string) string {
		data, _ := s.Host.ReadFile(ctx, fmt.Sprintf("/proc/%d/net/%s", pid, name)) // IPv6 may be off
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

// isOnHost reports whether the container's process is alive on the host. Where the
// engine runs in another machine or namespace, that pid is somebody else's.
func (s *Stack) isOnHost(ctx context.Context, state runners.State) bool {
	if state.PID == 0 || s.Host.Info().OS != "linux" {
		return false
	}
	for _, file := range []string{"mountinfo", "cgroup"} {
		text, err := s.Host.ReadFile(ctx, fmt.Sprintf("/proc/%d/%s", state.PID, file))
		if err != nil {
			return false // a zombie has no mounts either
		}
		if bytes.Contains(text, []byte(state.ID)) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.seesProcesses = true
			return true
		}
	}
	return false
}

// parseSockets reads any mix of the kernel's tcp, tcp6 and unix tables.
func parseSockets(tables string) sockets {
	const (
		tcpListening  = "0A"
		unixListening = "00010000"
	)
	var found sockets
	for line := range strings.Lines(tables) {
		switch fields := strings.Fields(line); {
		case len(fields) < 4:
		case fields[3] == unixListening:
			found.unix = true
		case fields[3] == tcpListening:
			if at, ok := parseAddress(fields[1]); ok {
				found.tcp = append(found.tcp, at)
			}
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
