package fakewsl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl/internal/wire"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// run runs a command as WSL's relay does: as the leader of a session that is hung up on,
// but never killed, when either the command or wsl.exe ends.
func (c *call) run(distro, dir string, args []string) int {
	cmd := &exec.Cmd{Path: args[0], Args: args, Dir: c.wsl.Home, Env: c.environment(distro), SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if _, err := os.Stat(dir); err == nil {
		cmd.Dir = dir
	} else if dir != "" && dir != "~" {
		c.log("chdir(" + dir + ") failed 2")
	}
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	errR, errW, errErr := os.Pipe()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inR, outW, errW
	err := errors.Join(inErr, outErr, errErr, cmd.Start(), inR.Close(), outW.Close(), errW.Close())
	closeAll := func() { _ = errors.Join(inW.Close(), outR.Close(), errR.Close()) }
	defer closeAll()
	if err != nil {
		c.log("execvpe(" + args[0] + ") failed: " + err.Error())
		return 1
	}
	hangUp := sync.OnceFunc(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGHUP) })
	go func() {
		c.relayInput(inW)
		hangUp()
		closeAll()
	}()
	var relays sync.WaitGroup
	relays.Go(func() { c.relayOutput(wire.Stdout, outR) })
	relays.Go(func() { c.relayOutput(wire.Stderr, errR) })
	_ = cmd.Wait()
	hangUp()
	_ = errors.Join(outR.SetReadDeadline(time.Now()), errR.SetReadDeadline(time.Now()))
	relays.Wait()

	switch status := cmd.ProcessState.Sys().(syscall.WaitStatus); {
	case status.Signaled():
		return int(status.Signal())
	case status.ExitStatus() == 67:
		return c.userNotFound()
	case status.ExitStatus() == 87:
		return c.fail("Wsl/WSL_E_TTY_LIMIT")
	default:
		return status.ExitStatus()
	}
}

func (c *call) environment(distro string) []string {
	env := slices.Clone(c.machine.Env)
	for entry := range strings.SplitSeq(c.variable("WSLENV"), ":") {
		if name, _, _ := strings.Cut(entry, "/"); name != "" {
			env = append(env, name+"="+c.variable(name))
		}
	}
	path := cmp.Or(c.machine.Path, defaultPath) + ":" + c.wsl.Dir
	if windows := c.variable("PATH"); windows != "" {
		path += ":/mnt/c/" + windows
	}
	return append(env, "PATH="+path, "HOME="+c.wsl.Home, "USER="+User, "LOGNAME="+User, "SHELL=/bin/sh",
		"TERM=xterm-256color", "WSL_DISTRO_NAME="+distro)
}

func (c *call) log(message string) {
	c.send(wire.Frame{Stream: wire.Stderr, Data: fmt.Appendf(nil, "<3>WSL (9 - Relay) ERROR: CreateProcessCommon:640: %s\n", message)})
}

// relayInput returns when wsl.exe is gone. With a nil stdin it drops what it reads.
func (c *call) relayInput(stdin *os.File) {
	c.receiving.Lock()
	defer c.receiving.Unlock()
	for frame := (wire.Frame{}); c.in.Decode(&frame) == nil; frame = (wire.Frame{}) {
		if _, _ = stdin.Write(frame.Data); len(frame.Data) == 0 {
			stdin.Close()
		}
	}
}

// relayOutput ends, once a deadline says that the command has, with what is in the pipe by then.
func (c *call) relayOutput(stream wire.Stream, pipe *os.File) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := pipe.Read(buffer)
		if raw, rawErr := pipe.SyscallConn(); os.IsTimeout(err) && rawErr == nil {
			_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
		}
		if n > 0 {
			c.send(wire.Frame{Stream: stream, Data: buffer[:n]})
		}
		if err != nil {
			return
		}
	}
}
