package confine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
)

// runInit is process 1. When it ends, the kernel kills whatever is left in the namespace.
func runInit() int {
	report, socket := inherit(reportFD), inherit(controlFD)
	conn, err := net.FileConn(socket)
	socket.Close()
	unixConn, ok := conn.(*net.UnixConn)
	if err != nil || !ok || os.Getpid() != 1 {
		return helperFailed
	}
	control := channel{unixConn}
	signal.Notify(make(chan os.Signal, 1)) // The command may not end this process.
	command, err := startCommand(control)
	if err != nil {
		_ = control.send(message{Error: err.Error()})
		return helperFailed
	}
	_ = control.send(message{Started: true}) // The command outlives a caller that died.
	releaseStreams()
	var dialing sync.Mutex
	go dialOnRequest(control, &dialing)
	reap(command, report)
	dialing.Lock() // A server may answer and end before its connection has been handed over.
	defer dialing.Unlock()
	return 0
}

func startCommand(control channel) (pid int, err error) {
	r, files, err := inheritRequest()
	defer closeAll(files)
	if err != nil {
		return 0, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, fmt.Errorf("use a mount namespace: %w; %s", err, namespaceHint)
	}
	if r.Cgroups > 0 {
		// From a cgroup namespace of its own, the command could mount its cgroup and lift the limits.
		if err := writeSetting("/proc/sys/user/max_cgroup_namespaces", "0"); err != nil {
			return 0, err
		}
	}
	if r.Limits.Network != runners.NetworkOpen {
		if err := setUpNetwork(r.Limits.Forwards, control); err != nil {
			return 0, err
		}
	}
	if r.Gateway {
		if err := setUpGateway(control); err != nil {
			return 0, fmt.Errorf("set up a gateway: %w", err)
		}
	}
	view, err := planView(r)
	if err != nil {
		return 0, err
	}
	if err := view.enter(); err != nil {
		return 0, err
	}
	if r.Gateway {
		if err := useGatewayForNames(); err != nil {
			return 0, err
		}
	}
	if err := os.Chdir(r.Dir); err != nil {
		return 0, fmt.Errorf("cannot start in %s: there is no such folder among the allowed paths", r.Dir)
	}
	pid, report, err := r.startStage(stageExec, &syscall.SysProcAttr{Setsid: true, Setctty: r.Terminal}, nil, files)
	if err != nil {
		return 0, err
	}
	defer report.Close()
	said, err := io.ReadAll(report)
	if err == nil && string(said) != confined {
		err = fmt.Errorf("apply the limits: %s", cmp.Or(strings.TrimPrefix(string(said), confined), "the helper died"))
	}
	return pid, err
}

// releaseStreams leaves the command the only holder of its input and output.
func releaseStreams() {
	if null, err := unix.Open(os.DevNull, unix.O_RDWR, 0); err == nil {
		for fd := range 3 {
			_ = unix.Dup3(null, fd, 0)
		}
	}
}

// reap reports the command's status, and returns once no process is left.
func reap(command int, report *os.File) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid == command && status.Signaled():
			_, _ = report.Write([]byte{128 + byte(status.Signal())})
		case pid == command:
			_, _ = report.Write([]byte{byte(status.ExitStatus())})
		}
	}
}
