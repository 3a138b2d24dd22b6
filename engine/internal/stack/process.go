package stack

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const loopback = "127.0.0.1"

// processKey cannot be a container's name.
func processKey(name string) string { return "process:" + name }

// StartProcess starts a long-running process that is to listen on port, in place
// of any earlier one of that name. It writes to a file, so that it can outlive cuebox.
func (s *Stack) StartProcess(ctx context.Context, name string, port int, command runners.Command,
	start func(context.Context, runners.Command) (runners.Process, error),
) error {
	if err := s.KillProcess(ctx, name); err != nil {
		return err
	}
	output := s.processOutput(name)
	file, err := os.OpenFile(output, os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	command.Stdout, command.Stderr = file, file
	process, err := start(ctx, command)
	if err != nil {
		file.Close()
		return fmt.Errorf("start process %s: %w", name, err)
	}
	m := &member{key: processKey(name), name: name, role: starting, started: time.Now(), process: process, port: port, output: output, ended: make(chan struct{})}
	s.add(m)
	go func() { // not one of the watchers: the process of a kept sandbox outlives the stack
		defer file.Close()
		if m.end(process.Wait()) && s.watching.Err() == nil {
			s.Broke(s.death(s.watching, m, s.phase()))
		}
	}()
	return nil
}

// processOutput returns the file that a process writes to. Secrets are not masked in it.
func (s *Stack) processOutput(name string) string { return filepath.Join(s.Scratch, name+".out") }

// KillProcess ends a process that this stack started, with its descendants.
func (s *Stack) KillProcess(ctx context.Context, name string) error {
	m := s.retire(processKey(name))
	if m == nil {
		return nil
	}
	return m.process.Kill(ctx)
}

// FreePort finds a port that nothing on the host listens on, and keeps other
// sandboxes from it until the stack is closed.
func (s *Stack) FreePort(ctx context.Context) (int, error) {
	// Below the ranges that systems hand out, so that no connection takes it meanwhile.
	const lowest, count = 20000, 10000
	for range 200 {
		port := lowest + rand.IntN(count)
		lease, err := s.Host.Lock(ctx, LockName("port", fmt.Sprintf("%d/tcp", port)))
		if errors.Is(err, runners.ErrConflict) {
			continue
		} else if err != nil {
			return 0, err
		}
		if Answers(ctx, s.Host, port) {
			_ = lease.Close()
			continue
		}
		s.mu.Lock()
		s.leases = append(s.leases, lease)
		s.mu.Unlock()
		return port, nil
	}
	return 0, fmt.Errorf("found no free port from %d to %d", lowest, lowest+count-1)
}

// LockName names the host-wide lock on something that only one sandbox can have.
func LockName(kind, value string) string { return kind + "-" + value }

// Answers reports whether something accepts connections on a loopback port of the host.
func Answers(ctx context.Context, host runners.Host, port int) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := dialLoopback(ctx, host, port)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// dialLoopback tries both families, since "localhost" may mean either to a server and to its client.
func dialLoopback(ctx context.Context, host runners.Host, port int) (net.Conn, error) {
	conn, err := host.Dial(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
	if err != nil {
		if conn, err := host.Dial(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(port))); err == nil {
			return conn, nil
		}
	}
	return conn, err
}
