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
	"github.com/cuebox/cuebox/runners/internal/gateway"
)

const (
	// maxRequests bounds the different requests that wait to be fetched.
	maxRequests = 10_000
	// addressesLast is how long a container's addresses are believed: less than it takes another to be given them.
	addressesLast = 100 * time.Millisecond
)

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
	var asked requests
	members := &members{engine: p.engine, files: files, network: t.Network, seen: map[string]sighting{}}
	serving, err := p.gatewayHost.ServeGateway(ctx, site, gateway.New(gateway.Config{
		Rules: record.Rules, Range: runners.GatewayRange(record.Subnet), Neighbor: members.lookUp,
		Report: func(from netip.Addr, request runners.HostRequest) {
			request.Container = members.at(ctx, from)
			asked.add(request)
		},
	}))
	if err != nil {
		return err
	}
	listener, err := withSocket(files, t.Network, listenAnew)
	if err != nil {
		return err
	}
	go asked.serve(listener, serving, func() bool { return own.alive(ctx, state) })
	go func() {
		defer cancel()
		_, _ = p.engine.Wait(ctx, name) // Without its engine it could not name a container either.
	}()
	err = opened()
	<-serving.Ended
	return errors.Join(err, listener.Close())
}

// listenAnew takes the place of an earlier gateway's socket, and leaves it to the next.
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
	if r.waiting == nil {
		r.waiting = map[runners.HostRequest]struct{}{}
	}
	if len(r.waiting) < maxRequests {
		r.waiting[request] = struct{}{}
	}
}

// question is what a program wants of a gateway's process.
type question string

const (
	askAlive    question = "alive"
	askRequests question = "requests"
	askSocket   question = "socket"
)

// serve answers questions for as long as the gateway is alive.
func (r *requests) serve(listener *net.UnixListener, serving gateway.Serving, alive func() bool) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // Descriptors may have run out for a moment.
			continue
		}
		var asked question
		switch err := errors.Join(conn.SetDeadline(time.Now().Add(enginePatience)), json.NewDecoder(conn).Decode(&asked)); {
		case err != nil || !alive(): // Who gets no answer says so.
		case asked == askSocket:
			serving.Lend(conn)
		default:
			_ = json.NewEncoder(conn).Encode(r.list(asked == askRequests))
		}
		conn.Close()
	}
}

func (r *requests) list(take bool) (taken []runners.HostRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if take {
		taken, r.waiting = slices.Collect(maps.Keys(r.waiting)), nil
	}
	return taken
}

// members knows the containers of a sandbox by name and by address, as the gateway of one network sees them.
type members struct {
	engine  runners.Containers
	files   gatewayFiles
	network string

	mu   sync.Mutex
	seen map[string]sighting
}

// sighting is a container's addresses, by network, at one moment.
type sighting struct {
	addresses map[string]string
	at        time.Time
}

func (m *members) last(container string) sighting {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen[container]
}

// addressOf is not valid unless the container runs on that network.
func (m *members) addressOf(ctx context.Context, container, network string) netip.Addr {
	seen := m.last(container)
	if time.Since(seen.at) > addressesLast || seen.addresses[network] == "" {
		state, _ := m.engine.Inspect(ctx, container) // One that is gone has no address.
		seen = sighting{state.Addresses, time.Now()}
		m.mu.Lock()
		m.seen[container] = seen
		m.mu.Unlock()
	}
	address, _ := netip.ParseAddr(seen.addresses[network])
	return address
}

// at returns the container that has an address, or nothing. It asks first about the one that had it last.
func (m *members) at(ctx context.Context, address netip.Addr) string {
	var likely, others []string
	for _, container := range m.files.list(runners.KindContainer) {
		if m.last(container).addresses[m.network] == address.String() {
			likely = append(likely, container)
		} else {
			others = append(others, container)
		}
	}
	for _, container := range append(likely, others...) {
		if m.addressOf(ctx, container, m.network) == address {
			return container
		}
	}
	return ""
}

// lookUp finds a name among the containers with which the one that asks shares a network.
func (m *members) lookUp(ctx context.Context, from netip.Addr, name string) (addresses []netip.Addr, known bool) {
	joined := sync.OnceValue(func() []runners.Attachment {
		asker, _, _ := m.files.container(m.at(ctx, from)).Read() // A stranger shares none.
		return asker.Networks
	})
	for _, container := range m.files.list(runners.KindContainer) {
		networking, _, _ := m.files.container(container).Read() // One that is gone has no names.
		for _, attachment := range networking.Networks {
			named := slices.ContainsFunc(append(attachment.Aliases, container, networking.Hostname), func(own string) bool { return strings.EqualFold(own, name) })
			if !named || !slices.ContainsFunc(joined(), func(a runners.Attachment) bool { return a.Network == attachment.Network }) {
				continue
			}
			known = true
			if address := m.addressOf(ctx, container, attachment.Network); address.Is4() {
				addresses = append(addresses, address)
			}
			break
		}
	}
	return addresses, known
}
