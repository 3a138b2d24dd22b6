package podman

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// peerTraits reads the traits of a rootful Podman on this machine from its process, which costs next to nothing.
func peerTraits(conn net.Conn) (traits, bool) {
	peer := peerOf(conn)
	if peer == nil || peer.Uid != 0 {
		return traits{}, false
	}
	proc := fmt.Sprintf("/proc/%d/", peer.Pid)
	words := func(name string) []string {
		text, _ := os.ReadFile(proc + name) // What cannot be read matches nothing.
		return strings.Fields(string(text))
	}
	exists := func(name string) bool {
		_, err := os.Stat(proc + name)
		return err == nil
	}
	const cgroups = "root/sys/fs/cgroup/"
	// Any other process only forwards to the engine, and any other map is a user namespace's.
	if !slices.Equal(words("comm"), []string{"podman"}) || !slices.Equal(words("uid_map"), []string{"0", "0", "4294967295"}) || !exists(cgroups) {
		return traits{}, false
	}
	controllers := words(cgroups + "cgroup.controllers")
	for _, name := range []string{"memory", "cpu", "pids"} {
		if exists(cgroups + name + "/tasks") { // Version 1 has a tree for each.
			controllers = append(controllers, name)
		}
	}
	return traits{SELinux: exists("root/sys/fs/selinux/enforce"), Enforces: enforcement(controllers)}, true
}

func peerOf(conn net.Conn) (peer *unix.Ucred) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if found, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = found
			}
		})
	}
	return peer
}
