package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/cuebox/cuebox/runners/internal/detach"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// idleTimeout is how long the master stays without a client: enough to bridge the gap before
// our first one, and little enough to be soon gone if cuebox is killed.
const idleTimeout = "ControlPersist=5"

var errNoTunnels = errors.New("sshd forbids tunnels")

// master is the one connection that all sessions and tunnels share. It is an ssh in the
// background, which lives until the last of them has ended, even if cuebox has.
//
// Tunnels are opened through its control socket, where it speaks the SSH connection protocol in
// the clear. That takes no process and no listening port, and tells whether the far end connected.
type master struct {
	client *client

	mu      sync.Mutex
	tunnels *cryptossh.Client
	closed  bool
}

// connect returns the client for tunnels, and logs in first if the connection is not up.
func (m *master) connect(ctx context.Context) (*cryptossh.Client, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, net.ErrClosed
	}
	if m.tunnels != nil {
		return m.tunnels, nil
	}
	if err := m.logIn(ctx); err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "unix", m.client.socket)
	if err != nil {
		return nil, fmt.Errorf("reach the connection to %s: %w", m.client, err)
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn, channels, requests, err := cryptossh.NewControlClientConn(socket)
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("reach the connection to %s: %w", m.client, cmp.Or(ctx.Err(), err))
	}
	m.tunnels = cryptossh.NewClient(conn, channels, requests)
	go func() {
		_ = conn.Wait()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.tunnels = nil
	}()
	return m.tunnels, nil
}

func (m *master) logIn(ctx context.Context) error {
	_ = os.Remove(m.client.socket) // A master that was killed leaves it behind.
	for try := 1; ; try++ {
		// With -N and ControlPersist, ssh returns as soon as the master is in the background.
		stderr, err := run(ctx, m.client.command([]string{"-N", "-o", "ControlMaster=yes", "-o", idleTimeout}))
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if err = m.client.Explain(nil, stderr); !errors.Is(err, posix.ErrBusy) || try == 4 {
			return err
		}
		time.Sleep(time.Duration(try) * 100 * time.Millisecond)
	}
}

func (m *master) dial(ctx context.Context, network, address string) (net.Conn, error) {
	tunnels, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	far := posix.Address{Net: network, Name: address}
	conn, err := tunnels.DialContext(ctx, network, address)
	if refusal, ok := errors.AsType[*cryptossh.OpenChannelError](err); ok {
		// sshd gives no reason of its own for a socket that it may not forward.
		err = errors.New(refusal.Message)
		if refusal.Reason != cryptossh.ConnectionFailed || refusal.Message == "open failed" {
			err = errNoTunnels
		}
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: far, Err: err}
	}
	return posix.NewConn(conn.(posix.Stream), far), nil
}

// close lets the master end with its last session.
func (m *master) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	if m.tunnels == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = run(ctx, m.client.command([]string{"-O", "stop"})) // Failing that, it ends once it is idle.
	if err := m.tunnels.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// run does not wait for what cmd leaves in the background, such as a ProxyCommand that holds its stderr.
func run(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, 50*time.Millisecond
	detach.Command(cmd)
	if err := cmd.Start(); err != nil {
		return []byte(err.Error()), err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return stderr.Bytes(), err
	}
	return stderr.Bytes(), nil
}
