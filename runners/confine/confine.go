// Package confine makes the local host a [runners.Confiner] on Linux 5.12 or later. It needs user
// namespaces, and no root. On other systems the host reports that it enforces nothing.
//
// A command is started through three runs of a helper program, which calls [Main]:
//
//	launch  is the process that the host knows. It exits with the command's status.
//	init    is process 1 of new user, mount, pid, IPC and perhaps network namespaces. It builds
//	        the view of the files, and stays for as long as any descendant does.
//	exec    has a further user namespace, from which none of that can be undone. It takes on
//	        Landlock and the resource limits, and becomes the command.
//
// Paths are held twice: what is not allowed is not mounted or is read-only, and Landlock denies it
// as well. The system's folders are /usr, /bin, /sbin, /lib*, /etc, /opt, /nix/store and /sys;
// a program that is installed elsewhere has to be listed.
//
// The host's Unix sockets are denied by Landlock from ABI 9. Before that, those are covered that
// are hidden by name, lie in an engine's usual place or are bound when the command starts. Abstract
// sockets belong to the network; on the host's network and before ABI 6, the command cannot make
// Unix sockets at all, other than connected pairs.
//
// A gateway takes veth interfaces and routing rules, and neither a firewall nor a tun device.
//
// CPU and memory limits need a writable cgroup, since no rlimit bounds a tree. A pid limit takes
// a cgroup or, for any user but root, RLIMIT_NPROC. Where the user has no such cgroup and their systemd
// runs, the first start that needs one moves the calling process into a scope of its own.
package confine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Wrap returns the local host as a [runners.Confiner]. helper is a command, with an absolute path,
// that passes any further arguments to [Main] and exits with the result.
//
// Whatever clears a sandbox must wrap its host too, or empty cgroups may stay behind.
func Wrap(local runners.Host, helper []string) runners.Host { return newHost(local, helper) }

// Main is the helper program. It must be called before the program starts any work of its own.
func Main(args []string) int { return runStage(args) }

// helperFailed is the helper's own exit status. No caller takes it for a command's, because a
// start succeeds only once the helper has reported that the command runs.
const helperFailed = 125

// wrapped is the local host with its optional interfaces, which embedding it alone would hide.
type wrapped struct {
	runners.Host
	runners.Finder
	runners.Stopper
}

// The host of each system has a file of its own, and this holds for all of them.
var _ interface {
	runners.Confiner
	runners.Finder
	runners.Stopper
} = (*host)(nil)

func wrap(local runners.Host) wrapped {
	w := wrapped{local, lacking{}, lacking{}}
	if finder, ok := local.(runners.Finder); ok {
		w.Finder = finder
	}
	if stopper, ok := local.(runners.Stopper); ok {
		w.Stopper = stopper
	}
	return w
}

// lacking stands in for what a host is not.
type lacking struct{}

func (lacking) Mark(runners.Process) string                { return "" }
func (lacking) Kill(context.Context, string, string) error { return errors.ErrUnsupported }

func (lacking) Running(context.Context, string, string) (bool, error) {
	return false, errors.ErrUnsupported
}

func (lacking) StopProcess(context.Context, string, string, time.Duration) error {
	return errors.ErrUnsupported
}
