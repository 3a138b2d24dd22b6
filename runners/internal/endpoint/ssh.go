package endpoint

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// dialSSH carries the API over the system's ssh, so that the user's settings and host keys apply.
func (d Dialer) dialSSH(ctx context.Context, address Address) (net.Conn, error) {
	stdin, requests := io.Pipe()
	responses, stdout := io.Pipe()
	var stderr bytes.Buffer
	owner := newOwner()
	process, err := d.Host.Start(ctx, runners.Command{
		Sandbox: owner,
		Args:    sshArgs(d.Program, address),
		Env:     append(slices.Clip(d.Settings()), "SSH_ASKPASS_REQUIRE=never"), // The ssh for a jump host does not inherit BatchMode.
		Streams: runners.Streams{Stdin: stdin, Stdout: stdout, Stderr: &stderr},
	})
	if err != nil {
		return nil, err
	}
	go func() {
		code, err := process.Wait()
		if err == nil && code != 0 {
			err = exitError(code, stderr.String())
		}
		stdout.CloseWithError(err)
		stdin.CloseWithError(err)
	}()
	return &stdioConn{Reader: responses, requests: requests, end: sync.OnceFunc(func() {
		requests.Close()
		responses.Close()
		release(ctx, d.Host, owner)
	})}, nil
}

func sshArgs(program string, address Address) []string {
	args := []string{"ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=4"}
	for _, option := range [][]string{{"-l", address.User}, {"-p", address.Port}, {"-i", address.Identity}} {
		if option[1] != "" {
			args = append(args, option...)
		}
	}
	args = append(args, "--", address.Host, program)
	if address.Path != "" {
		flag := "--host"
		if program == "podman" {
			flag = "--url"
		}
		args = append(args, flag, "'unix://"+strings.ReplaceAll(address.Path, "'", `'\''`)+"'")
	}
	return append(args, "system", "dial-stdio")
}

// stdioConn is a connection over a process's input and output. It has no deadlines.
type stdioConn struct {
	io.Reader
	requests io.WriteCloser
	end      func()
}

func (c *stdioConn) Write(p []byte) (int, error)    { return c.requests.Write(p) }
func (c *stdioConn) CloseWrite() error              { return c.requests.Close() }
func (c *stdioConn) Close() error                   { c.end(); return nil }
func (*stdioConn) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "ssh"} }
func (*stdioConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "ssh"} }
func (*stdioConn) SetDeadline(time.Time) error      { return nil }
func (*stdioConn) SetReadDeadline(time.Time) error  { return nil }
func (*stdioConn) SetWriteDeadline(time.Time) error { return nil }
