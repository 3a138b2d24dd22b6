package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

const (
	stageLaunch = "launch"
	stageInit   = "init"
	stageExec   = "exec"
	stageDial   = "dial"
	stageLink   = "link"
)

// The descriptors that a stage inherits.
const (
	reportFD  = 3 + iota // a pipe to the stage before
	controlFD            // the caller's socket, for init alone
	requestFD
	firstCgroupFD
)

func runStage(args []string) int {
	var err error
	switch strings.Join(args, " ") {
	case stageLaunch:
		var status int
		if status, err = launch(); err == nil {
			return status
		}
	case stageInit:
		return runInit()
	case stageExec:
		return runExec()
	case stageDial:
		return statusOf(handOverConnection(os.Getenv(addressVariable)))
	case stageLink:
		return statusOf(runLink())
	default:
		err = errors.New("unknown stage")
	}
	fmt.Fprintf(os.Stderr, "this command is for cuebox's own use: %v\n", err)
	return helperFailed
}

// statusOf is for a stage whose caller reads what it prints.
func statusOf(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return helperFailed
	}
	return 0
}

func launch() (int, error) {
	conn, err := net.DialUnix(packets, nil, &net.UnixAddr{Net: packets, Name: os.Getenv(addressVariable)})
	if err != nil {
		return 0, err
	}
	control := channel{conn}
	if err := control.send(message{Password: os.Getenv(passwordVariable)}); err != nil {
		return 0, err
	}
	report, err := startInit(control)
	if err != nil {
		return helperFailed, control.send(message{Error: err.Error()})
	}
	control.Close()
	status := []byte{0}
	if _, err := io.ReadFull(report, status); err != nil {
		status[0] = 128 + byte(unix.SIGKILL) // Init is gone, and the kernel has killed the command with it.
	}
	return int(status[0]), nil
}

func startInit(control channel) (report *os.File, err error) {
	m, err := control.receive()
	if err != nil {
		return nil, err
	}
	defer closeAll(m.files)
	r, err := readRequest(m.files[0])
	if err != nil {
		return nil, err
	}
	if r.Terminal {
		// Give the terminal up, so that the command can have it for a session of its own.
		signal.Notify(make(chan os.Signal, 1), unix.SIGHUP)
		if err := unix.IoctlSetInt(0, unix.TIOCNOTTY, 0); err != nil {
			return nil, fmt.Errorf("hand over the terminal: %w", err)
		}
	}
	socket, err := control.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	attributes := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_RESOURCE,
		},
	}
	if r.Limits.Network != runners.NetworkOpen {
		attributes.Cloneflags |= unix.CLONE_NEWNET
	}
	_, report, err = r.startStage(stageInit, attributes, socket, m.files)
	return report, err
}

// startStage runs the helper again, in a new user namespace.
func (r request) startStage(stage string, attributes *syscall.SysProcAttr, control *os.File, files []*os.File) (pid int, report *os.File, err error) {
	report, theirs, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer theirs.Close()
	attributes.Cloneflags |= unix.CLONE_NEWUSER
	attributes.UidMappings = sameIDs("/proc/self/uid_map", os.Geteuid())
	attributes.GidMappings = sameIDs("/proc/self/gid_map", os.Getegid())
	setgroups, _ := os.ReadFile("/proc/self/setgroups")
	attributes.GidMappingsEnableSetgroups = os.Geteuid() == 0 && strings.HasPrefix(string(setgroups), "allow")
	cmd := exec.Cmd{
		Path: "/proc/self/exe", Args: append(slices.Clip(r.Helper), stage),
		// With one processor the runtime starts no thread that a pid limit could refuse.
		Env:   append(os.Environ(), "GOMAXPROCS=1", passwordVariable+"="),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		ExtraFiles: append([]*os.File{theirs, control}, files...), SysProcAttr: attributes,
	}
	if err := cmd.Start(); err != nil {
		return 0, nil, fmt.Errorf("make namespaces: %w; %s", err, namespaceHint)
	}
	return cmd.Process.Pid, report, nil
}

const namespaceHint = "allow user namespaces (sysctl user.max_user_namespaces), or run the step in a container"

// sameIDs maps ids to themselves: root all that it has, and any other user only its own.
func sameIDs(table string, own int) []syscall.SysProcIDMap {
	ranges, err := os.ReadFile(table)
	if os.Geteuid() != 0 || err != nil {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	var ids []syscall.SysProcIDMap
	for line := range strings.Lines(string(ranges)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// inherit takes a descriptor from the stage before, and keeps it from the next.
func inherit(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "inherited")
}

// inheritRequest returns the request, and the files that [request.files] gave.
func inheritRequest() (request, []*os.File, error) {
	files := []*os.File{inherit(requestFD)}
	r, err := readRequest(files[0])
	for i := range r.Cgroups {
		files = append(files, inherit(firstCgroupFD+i))
	}
	return r, files, err
}
