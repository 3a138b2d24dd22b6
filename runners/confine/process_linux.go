package confine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/runners"
)

// process is the caller's side of a confined command.
type process struct {
	launcher runners.Process
	cgroup   cgroup
	control  channel
	relay    *relay

	exited      chan struct{}
	status      int
	err         error
	outOfMemory bool

	dialing sync.Mutex
	replies chan message
}

func (h *host) start(ctx context.Context, command runners.Command, limits runners.Confinement, cgroups hierarchies) (_ *process, err error) {
	dir, err := filepath.Abs(command.Dir)
	if err != nil {
		return nil, err
	}
	p := &process{exited: make(chan struct{}), replies: make(chan message, 1), relay: newRelay(limits.Forwards)}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.abandon(context.WithoutCancel(ctx)))
		}
	}()
	if p.cgroup, err = cgroups.create(command.Sandbox, limits); err != nil {
		return nil, err
	}
	files, err := request{
		Helper: h.helper, Args: command.Args, Env: command.Env, Dir: dir, Terminal: command.Terminal != nil,
		Limits: limits, Landlock: h.landlock, Cgroups: len(p.cgroup), PidsByRlimit: !cgroups.enforcement(pids).Enforced(),
		Gateway: limits.Gateway != nil,
	}.files(p.cgroup)
	defer closeAll(files)
	if err != nil {
		return nil, err
	}
	if err := p.launch(ctx, h, command); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { p.control.Close() })()
	if err := p.awaitStart(files, limits.Gateway); err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	go p.follow()
	return p, nil
}

// launch starts the helper and waits for it to call back. A host passes a process no descriptors,
// so the two meet at a socket. The command's environment goes that way too: it must not reach the
// helper, which is not confined.
func (p *process) launch(ctx context.Context, h *host, command runners.Command) error {
	address, password := "@cuebox-"+rand.Text(), rand.Text()
	listener, err := net.ListenUnix(packets, &net.UnixAddr{Net: packets, Name: address})
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	p.launcher, err = h.Start(ctx, runners.Command{
		Sandbox: command.Sandbox, Name: command.Name, Args: append(slices.Clip(h.helper), stageLaunch), Dir: "/",
		Env: []string{addressVariable + "=" + address, passwordVariable + "=" + password}, Streams: command.Streams,
	})
	if err != nil {
		return err
	}
	go func() {
		defer close(p.exited)
		p.status, p.err = p.launcher.Wait()
		listener.Close()
		p.outOfMemory = p.cgroup.outOfMemory()
		_ = p.cgroup.tryRemove() // Children in the background may still use it.
	}()
	if p.control, err = acceptHelper(listener, password); err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("the helper %s did not answer", h.helper[0]))
	}
	return nil
}

func (p *process) awaitStart(files []*os.File, gateway *runners.Gateway) error {
	if err := p.control.send(message{}, files...); err != nil {
		return err
	}
	for {
		m, err := p.control.receive()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the helper ended before the command started")
		case err != nil:
			return err
		case m.Error != "":
			return errors.New(m.Error)
		case m.Started:
			return nil
		case m.Gateway:
			err = p.openGateway(m.files[0], gateway)
		default:
			err = p.relay.serve(m.Port, m.files)
		}
		if err != nil {
			return err
		}
	}
}

func (p *process) openGateway(socket *os.File, gateway *runners.Gateway) error {
	defer socket.Close()
	helper, err := channelOf(socket)
	if err != nil {
		return err
	}
	_, err = keepGate(commandGateway(gateway), helper, p.relay)
	return err
}

// follow lasts until the last process of the tree has ended.
func (p *process) follow() {
	for {
		m, err := p.control.receive()
		if err != nil {
			break
		}
		p.replies <- m
	}
	close(p.replies)
	p.control.Close()
	p.relay.close()
	<-p.exited
	_ = p.cgroup.tryRemove() // Kill and Clear insist.
}

func (p *process) abandon(ctx context.Context) error {
	defer p.relay.close()
	if p.launcher == nil {
		return p.cgroup.remove(ctx)
	}
	if p.control.UnixConn != nil {
		defer p.control.Close()
	}
	return p.Kill(ctx)
}

func (p *process) Wait() (int, error) {
	<-p.exited
	return p.status, cmp.Or(p.err, p.relay.failure())
}

func (p *process) OutOfMemory() bool {
	<-p.exited
	return p.outOfMemory
}

func (p *process) Kill(ctx context.Context) error {
	if err := p.launcher.Kill(ctx); err != nil {
		return err
	}
	return p.cgroup.remove(ctx)
}

func (p *process) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	p.dialing.Lock()
	defer p.dialing.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_ = p.control.send(message{Port: port}) // If it fails, replies is closed.
	reply, alive := <-p.replies             // Init answers within dialPatience.
	defer closeAll(reply.files)
	switch {
	case !alive:
		return nil, errors.New("the process has ended")
	case len(reply.files) == 0:
		return nil, errors.New(reply.Error)
	}
	return net.FileConn(reply.files[0])
}
