package daemon

import (
	"context"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

// lookAtEngine compares the mounts and the network of the process behind an engine's socket with ours, which
// creates nothing. It is not sure if that process is out of sight, or only passes requests on.
func lookAtEngine(ctx context.Context, info runners.EngineInfo, stateDir string) (seen shared, sure bool) {
	socket, isLocal := strings.CutPrefix(info.Endpoint, "unix://")
	if !isLocal {
		return seen, false
	}
	process := fmt.Sprint("/proc/", listenerOf(ctx, socket))
	// systemd holds the socket of an engine that it starts on demand.
	name, _ := os.ReadFile(process + "/comm")
	if !info.OwnService && !slices.Contains([]string{"dockerd", "podman", "systemd"}, strings.TrimSpace(string(name))) {
		return seen, false
	}
	theirMounts, mountsErr := os.ReadFile(process + "/mountinfo")
	ourMounts, _ := os.ReadFile("/proc/self/mountinfo")
	// Each network namespace has its own entries there, and anybody may see them.
	theirNetwork, networkErr := os.Stat(process + "/net/dev")
	ourNetwork, _ := os.Stat("/proc/self/net/dev")
	if mountsErr != nil || networkErr != nil {
		return seen, false
	}
	same := func(dir string) bool { return placeOf(dir, string(theirMounts)) == placeOf(dir, string(ourMounts)) }
	workspaces := filepath.Join(stateDir, "workspaces")
	seen = shared{Files: same(workspaces) && same(resolved(workspaces)), Ports: os.SameFile(theirNetwork, ourNetwork)}
	// Rootless Docker has a network of its own, and publishes ports in ours all the same.
	return seen, seen.Ports || !info.Rootless
}

// listenerOf returns the process that listens on a socket, or zero.
func listenerOf(ctx context.Context, socket string) (pid int32) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return 0
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = peer.Pid
		}
	})
	return pid
}

// resolved follows the links in as much of a path as exists.
func resolved(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolved(parent), filepath.Base(name))
	}
	return name
}

// placeOf returns the device on which a folder lies, and its path there, by a process's mountinfo.
func placeOf(dir, mountinfo string) (found string) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	longest := 0
	for line := range strings.Lines(mountinfo) {
		fields := strings.SplitN(line, " ", 6)
		if len(fields) < 6 {
			continue
		}
		device, root, point := fields[2], unescape.Replace(fields[3]), unescape.Replace(fields[4])
		if len(point) >= longest && isBelow(dir, point) {
			longest, found = len(point), device+path.Join(root, strings.TrimPrefix(dir, point))
		}
	}
	return found
}
