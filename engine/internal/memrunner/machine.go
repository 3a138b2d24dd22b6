package memrunner

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

type machine struct{ place *Place }

func (m machine) Start(ctx context.Context, cmd runners.Command) (runners.Process, error) {
	p := m.place
	process := newProcess(p.life, p, p.host, runners.Exec{Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Streams: cmd.Streams})
	started := hostProcess{process, make(chan struct{})}
	err := p.quick(ctx, "Machine.Start", strings.Join(cmd.Args, " "), func() error {
		p.processes[process] = cmd.Sandbox
		p.running.Go(func() {
			process.finish()
			p.change(func() { delete(p.processes, process) })
			close(started.done)
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return started, nil
}

type hostProcess struct {
	process *Process
	done    chan struct{}
}

// Wait has no context, so a hang ends a minute after the process.
func (h hostProcess) Wait() (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(h.process.ctx, func() { time.AfterFunc(time.Minute, cancel) })()
	err := h.process.place.call(ctx, "Process.Wait", strings.Join(h.process.command, " "), func() error {
		<-h.done
		return nil
	})
	return h.process.status(), err
}

func (h hostProcess) Kill(ctx context.Context) error {
	return h.process.place.call(ctx, "Process.Kill", strings.Join(h.process.command, " "), func() error {
		h.process.Exit(killed)
		<-h.done
		return nil
	})
}

func (m machine) Dial(ctx context.Context, _, address string) (conn net.Conn, err error) {
	host, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	err = m.place.quick(ctx, "Machine.Dial", address, func() (err error) {
		c, inside := m.place.publisher(port)
		switch {
		case host != loopback && host != "localhost":
			return errRefused
		case c == nil:
			conn, err = m.place.host.dial(port, true)
			return err
		}
		conn = c.dialThroughProxy(inside)
		return nil
	})
	return connected(conn, err)
}

func (m machine) Lock(ctx context.Context, name string) (runners.Lock, error) {
	taken := &lock{m.place, name}
	err := m.place.quick(ctx, "Lock", name, func() error {
		if m.place.locks[name] != nil {
			return fmt.Errorf("lock %s: %w", name, runners.ErrConflict)
		}
		m.place.locks[name] = taken
		return nil
	})
	if err != nil {
		_ = taken.Close() // a lock goes with the connection that took it
		return nil, err
	}
	return taken, nil
}

type lock struct {
	place *Place
	name  string
}

func (*lock) File() *os.File { return nil }

func (l *lock) Close() error {
	l.place.change(func() {
		if l.place.locks[l.name] == l {
			delete(l.place.locks, l.name)
		}
	})
	return nil
}
