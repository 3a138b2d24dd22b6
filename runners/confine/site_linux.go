package confine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// ServeGateway keeps a helper in the network namespace that has the site's interface.
func (h *host) ServeGateway(ctx context.Context, site gateway.Site, g *gateway.Gateway) (none gateway.Serving, err error) {
	if len(h.helper) == 0 {
		return none, errors.New("no helper program was given")
	}
	control, theirs, err := channelPair()
	if err != nil {
		return none, err
	}
	r := newRelay(nil)
	context.AfterFunc(ctx, r.close)
	context.AfterFunc(r.ended, func() { control.Close() })
	var said bytes.Buffer
	helper := h.siteHelper(r.ended, site)
	helper.Env, helper.ExtraFiles, helper.Stderr = []string{"GOMAXPROCS=1"}, []*os.File{theirs}, &said
	err = helper.Start()
	theirs.Close()
	if err != nil {
		r.close()
		return none, fmt.Errorf("start the gateway's helper: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.fail(helper.Wait())
	}()
	if site.Move != nil {
		err = site.Move(ctx, helper.Process.Pid)
	}
	if err == nil {
		err = control.send(message{Link: &link{Address: site.Address, Range: g.Range()}})
	}
	var keeper *gatekeeper
	if err == nil {
		keeper, err = keepGate(g, control, r)
	}
	if err != nil {
		r.close()
		<-ended
		if complaint := strings.TrimSpace(said.String()); complaint != "" {
			return none, errors.New(complaint)
		}
		return none, err
	}
	return gateway.Serving{Ended: ended, Lend: keeper.lend}, nil
}

func (k *gatekeeper) lend(to *net.UnixConn) {
	if _, err := ask(k, message{}, func(socket *os.File) (bool, error) { return true, channel{to}.send(message{}, socket) }); err != nil {
		channel{to}.hand(nil, err)
	}
}

func (*host) DialLent(ctx context.Context, lender *net.UnixConn, address string) (net.Conn, error) {
	return take(channel{lender}, func(lent *os.File) (net.Conn, error) {
		// A dialer takes no socket, but its own can be replaced before it connects.
		dialer := net.Dialer{Timeout: dialPatience, Control: func(_, _ string, own syscall.RawConn) (err error) {
			closed := own.Control(func(fd uintptr) {
				err = errors.Join(unix.Dup3(int(lent.Fd()), int(fd), unix.O_CLOEXEC), unix.SetNonblock(int(fd), true))
			})
			return errors.Join(closed, err)
		}}
		return dialer.DialContext(ctx, "tcp4", address)
	})
}

func (h *host) siteHelper(ctx context.Context, site gateway.Site) *exec.Cmd {
	if site.Move == nil {
		return h.entering(ctx, site.PID, stageLink)
	}
	helper := exec.CommandContext(ctx, h.helper[0], append(slices.Clip(h.helper[1:]), stageLink)...)
	helper.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: sameIDs("/proc/self/uid_map", os.Geteuid()), GidMappings: sameIDs("/proc/self/gid_map", os.Getegid()),
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_RAW},
	}
	return helper
}

func runLink() error {
	control, err := channelOf(inherit(reportFD))
	if err != nil {
		return err
	}
	m, err := control.receive()
	if err != nil || m.Link == nil {
		return errors.Join(errors.New("no link was described"), err)
	}
	if err := m.Link.setUp(); err != nil {
		return fmt.Errorf("set up the gateway: %w", err)
	}
	m.Link.serve(control)
	return nil
}
