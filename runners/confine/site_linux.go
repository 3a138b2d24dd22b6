package confine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// ServeGateway keeps a helper in the network namespace that has the site's interface.
func (h *host) ServeGateway(ctx context.Context, site gateway.Site, g *gateway.Gateway) (_ <-chan struct{}, err error) {
	if len(h.helper) == 0 {
		return nil, errors.New("no helper program was given")
	}
	control, theirs, err := channelPair()
	if err != nil {
		return nil, err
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
		return nil, fmt.Errorf("start the gateway's helper: %w", err)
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
	if err == nil {
		err = keepGate(g, control, r)
	}
	if err != nil {
		r.close()
		<-ended
		if complaint := strings.TrimSpace(said.String()); complaint != "" {
			return nil, errors.New(complaint)
		}
		return nil, err
	}
	return ended, nil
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
