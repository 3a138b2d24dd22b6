package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/carry"
	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// maxRequests bounds the different requests that wait to be fetched.
const maxRequests = 10_000

// serveGateway is the work of a gateway's process. It calls opened once that answers, and returns when it no longer does.
func serveGateway(ctx context.Context, p place, t task, opened func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	files, name := gatewayFilesIn(t.Scratch), gatewayContainer(t.Network)
	record, _, err := files.network(t.Network).Read()
	if err != nil {
		return err
	}
	own := newInstance(p, &proc{host: p.host}, name, nil)
	state, err := own.stateOnHost(ctx)
	if err != nil {
		return err
	}
	site := gateway.Site{PID: state.PID, Address: netip.PrefixFrom(record.address(), record.Subnet.Bits())}
	if !p.entersContainers() {
		site.Move = own.moveInterface
	}
	heard := &requests{waiting: map[runners.HostRequest]struct{}{}}
	members := &members{engine: p.engine, files: files, network: t.Network, seen: map[string]sighting{}}
	serving, err := p.gatewayHost.ServeGateway(ctx, site, gateway.New(gateway.Config{
		Rules: record.Rules, Range: runners.GatewayRange(record.Subnet), Neighbor: members.lookUp,
		Report: func(from netip.Addr, request runners.HostRequest) {
			request.Container = members.at(ctx, from)
			heard.add(request)
		},
	}))
	if err != nil {
		return err
	}
	listener, err := withSocket(files, t.Network, listenAnew)
	if err != nil {
		return err
	}
	go carry.Accept(listener, func(conn net.Conn) {
		defer conn.Close()
		if own.alive(ctx, state) {
			answer(conn.(*net.UnixConn), heard, serving)
		}
	})
	go func() {
		defer cancel()
		_, _ = p.engine.Wait(ctx, name) // Without its engine it could not name a container either.
	}()
	err = opened()
	<-serving.Ended
	return errors.Join(err, listener.Close())
}

// listenAnew replaces the socket of an earlier gateway. It does not remove its own, which may be a later one's by then.
func listenAnew(path string) (*net.UnixListener, error) {
	_ = os.Remove(path) // If it stays, listening fails.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

func (i *instance) moveInterface(ctx context.Context, pid int) error {
	var said strings.Builder
	move := runners.Exec{Args: []string{"ip", "link", "set", "dev", "eth0", "netns", strconv.Itoa(pid)}, Streams: runners.Streams{Stdout: &said, Stderr: &said}}
	exit, err := i.Exec(ctx, move)
	if err == nil && exit != 0 {
		err = fmt.Errorf("its container did not hand over the interface: %s", strings.TrimSpace(said.String()))
	}
	return err
}

// requests holds what a gateway was asked for, each once, until a program fetches it.
type requests struct {
	mu      sync.Mutex
	waiting map[runners.HostRequest]struct{}
}

func (r *requests) add(request runners.HostRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) < maxRequests {
		r.waiting[request] = struct{}{}
	}
}

// take returns what waits, and forgets it.
func (r *requests) take() []runners.HostRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := slices.Collect(maps.Keys(r.waiting))
	clear(r.waiting)
	return taken
}

// answer serves one [gatewayFiles.call]. The caller takes silence for the gateway's death.
func answer(conn *net.UnixConn, heard *requests, serving gateway.Serving) {
	var asked question
	switch err := errors.Join(conn.SetDeadline(time.Now().Add(enginePatience)), json.NewDecoder(conn).Decode(&asked)); {
	case err != nil:
	case asked == askSocket:
		serving.Lend(conn)
	case asked == askRequests:
		_ = json.NewEncoder(conn).Encode(heard.take())
	default:
		_ = json.NewEncoder(conn).Encode([]runners.HostRequest{})
	}
}
