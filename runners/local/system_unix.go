//go:build unix

package local

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	baseVariables = "PATH HOME USER LANG TERM TMPDIR TMP TEMP"
	defaultPath   = "/usr/local/bin:/usr/bin:/bin"
	errBadFormat  = syscall.ENOEXEC
)

func sameVariable(a, b string) bool { return a == b }

func findShells(env []string) (sh, bash, powerShell string) {
	return firstProgram(env, "/bin/sh", "sh"), firstProgram(env, "bash", "/bin/bash"), firstProgram(env, "pwsh")
}

func executable(path string, _ []string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", exec.ErrNotFound
	}
	if info.IsDir() || unix.Access(path, unix.X_OK) != nil {
		return "", fs.ErrPermission
	}
	return path, nil
}

// spawn starts the process in a session of its own, and completes t.
func spawn(t *tree, terminal bool, template exec.Cmd) (*exec.Cmd, error) {
	template.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	for attempt := 0; ; attempt++ {
		cmd := template
		err := cmd.Start()
		switch {
		case err == nil:
			t.PID = cmd.Process.Pid
			brand(t.PID, t.Token)
			t.Boot = currentBoot()
			t.Born = birthOf(t.PID)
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

func (t tree) seenNow() tree {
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
