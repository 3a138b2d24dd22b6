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
	thread, theirNetwork := usualThread(process)
	theirMounts, err := os.ReadFile(thread + "/mountinfo")
	ourMounts, _ := os.ReadFile("/proc/self/mountinfo")
	if thread == "" || err != nil {
		return seen, false
	}
	same := func(dir string) bool { return placeOf(dir, string(theirMounts)) == placeOf(dir, string(ourMounts)) }
	workspaces := filepath.Join(stateDir, "workspaces")
	seen = shared{Files: same(workspaces) && same(resolved(workspaces)), Ports: theirNetwork == networkOf("/proc/thread-self")}
	// Rootless Docker has a network of its own, and publishes ports in ours all the same.
	return seen, seen.Ports || !info.Rootless
}

// usualThread returns one from the network that most of a process's threads are in.
// An engine's threads visit containers' networks, and Podman's first may stay there for good.
func usualThread(process string) (thread string, network uint64) {
	threads, _ := filepath.Glob(process + "/task/*")
	counts := map[uint64]int{}
	for _, each := range threads {
		if its := networkOf(each); its != 0 {
			if counts[its]++; counts[its] > counts[network] {
				thread, network = each, its
			}
		}
	}
	return thread, network
}

// networkOf tells network namespaces apart, or is zero. Each has its own entries under net, and anybody may see them.
func networkOf(thread string) uint64 {
	var stat unix.Stat_t
	_ = unix.Stat(thread+"/net/dev", &stat) // the thread may have ended
	return stat.Ino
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
