//go:build unix

package local

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/internal/environ"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

const errBadFormat = syscall.ENOEXEC

func findShells(env environ.Env) (sh, bash, powerShell string) {
	return env.Program("/bin/sh", "sh"), env.Program("bash", "/bin/bash"), env.Program("pwsh")
}

// spawn starts the process in a session of its own, and completes t.
func spawn(t *proctree.Tree, terminal bool, template exec.Cmd) (*exec.Cmd, error) {
	template.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	for attempt := 0; ; attempt++ {
		cmd := template
		err := cmd.Start()
		switch {
		case err == nil:
			t.PID = cmd.Process.Pid
			setToken(t.PID, t.Token)
			t.Boot = currentBoot()
			t.Born = startTimeOf(t.PID)
			return &cmd, nil
		case errors.Is(err, syscall.ENOEXEC) && attempt == 0:
			// As in a shell, a script needs no #! line.
			template.Args = append([]string{"sh", template.Path}, template.Args[1:]...)
			template.Path = "/bin/sh"
		case errors.Is(err, syscall.ETXTBSY) && attempt < 8:
			// A fork elsewhere in this program holds the file that was just written, until it execs.
			time.Sleep(time.Millisecond << attempt)
		default:
			return nil, err
		}
	}
}

func seenNow(t proctree.Tree) proctree.Tree {
	t.Seen = tableClock()
	return t
}

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
