package carry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"
)

const (
	connectPatience = time.Minute
	// tableCheck is how often a forwarder looks whether its sandbox still exists.
	tableCheck = 5 * time.Second
)

// Locate returns where the far place reaches a container's port at this moment.
type Locate func(ctx context.Context, container string, port int) (netip.AddrPort, error)

// Way leads to the containers' ports.
type Way interface {
	// Prepare gets ready for a connection to a container.
	Prepare(container string)
	Dial(ctx context.Context, container string, port int) (Conn, error)
	// Close undoes Prepare, and leaves open connections alone.
	Close()
}

// located is a way on which one dialer reaches all containers.
type located struct {
	*Dialer
	locate Locate
}

func (l located) Prepare(string) { l.Dialer.Prepare() }

func (l located) Dial(ctx context.Context, container string, port int) (Conn, error) {
	address, err := l.locate(ctx, container, port)
	if err != nil {
		return nil, err
	}
	defer l.Dialer.Prepare()
	return l.Dialer.Dial(ctx, address)
}

// Forwarder listens on the ports that [Ports] has opened, in whichever program, and carries their connections.
type Forwarder struct {
	table   File[table]
	way     Way
	control net.Listener
	// listeners has an entry for each open route.
	listeners map[route][]net.Listener
}

// NewForwarder is [NewForwarderOn] a way on which one dialer reaches all containers.
func NewForwarder(ctx context.Context, scratch string, dialer *Dialer, locate Locate) (*Forwarder, error) {
	return NewForwarderOn(ctx, scratch, located{dialer, locate})
}

// NewForwarderOn listens at [Forwarder.Address], and [Forwarder.Serve] must follow.
func NewForwarderOn(ctx context.Context, scratch string, way Way) (*Forwarder, error) {
	control, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Forwarder{table: File[table](tablePath(scratch)), way: way, control: control, listeners: map[route][]net.Listener{}}, nil
}

// Address is what [Ports] needs to reach the forwarder.
func (f *Forwarder) Address() string { return f.control.Addr().String() }

// Serve returns, with all ports closed, when ctx ends or the scratch folder is gone.
func (f *Forwarder) Serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.way.Close()
	defer f.control.Close()
	defer f.keepOnly(nil)
	requests := make(chan net.Conn)
	go Accept(f.control, func(conn net.Conn) {
		select {
		case requests <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	})
	for {
		select {
		case conn := <-requests:
			if t, _, err := f.table.Read(); err == nil {
				_ = conn.SetDeadline(time.Now().Add(answerPatience))
				_ = json.NewEncoder(conn).Encode(f.follow(ctx, t)) // The caller reports a missing answer.
			}
			conn.Close()
		case <-time.After(tableCheck):
			if _, err := os.Stat(string(f.table)); errors.Is(err, fs.ErrNotExist) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// Accept handles connections side by side until the listener is closed. It goes on after an error such as a lack of descriptors.
func Accept(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go handle(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (f *Forwarder) follow(ctx context.Context, t table) answer {
	f.keepOnly(t.Routes)
	got := answer{Table: string(f.table), Routes: t.Routes}
	for i, r := range t.Routes {
		if !r.Open || f.listeners[r] != nil {
			continue
		}
		opened, err := f.listen(ctx, r)
		if err != nil {
			got.Refusals = append(got.Refusals, refusal{r.Container, err.Error(), errors.Is(err, fs.ErrPermission)})
			continue
		}
		got.Routes[i] = opened
		f.way.Prepare(r.Container)
	}
	return got
}

func (f *Forwarder) keepOnly(routes []route) {
	kept := map[route][]net.Listener{}
	for _, r := range routes {
		if listeners := f.listeners[r]; listeners != nil {
			kept[r] = listeners
			delete(f.listeners, r)
		}
	}
	for _, listeners := range f.listeners {
		for _, listener := range listeners {
			listener.Close()
		}
	}
	f.listeners = kept
}

// listen returns the route with the port that it got.
func (f *Forwarder) listen(ctx context.Context, r route) (route, error) {
	open := func(ip string) (net.Listener, error) {
		// For "tcp", Go would take 0.0.0.0 for the addresses of IPv6 too.
		network := "tcp4"
		if address, _ := netip.ParseAddr(ip); address.Is6() {
			network = "tcp6"
		}
		return new(net.ListenConfig).Listen(ctx, network, net.JoinHostPort(ip, strconv.Itoa(r.Port.Host)))
	}
	first, err := open(cmp.Or(r.Port.HostIP, "0.0.0.0"))
	if err != nil {
		return r, err
	}
	r.Port.Host = int(netip.MustParseAddrPort(first.Addr().String()).Port())
	listeners := []net.Listener{first}
	if r.Port.AlsoIPv6 {
		if second, err := open("::1"); err == nil { // IPv6 may be off.
			listeners = append(listeners, second)
		}
	}
	f.listeners[r] = listeners
	for _, listener := range listeners {
		go Accept(listener, func(conn net.Conn) { f.forward(ctx, conn, r) })
	}
	return r, nil
}

// forward drops a connection that has nowhere to go, as an engine's own proxy does.
func (f *Forwarder) forward(ctx context.Context, near net.Conn, r route) {
	defer near.Close()
	far, err := f.dial(ctx, r)
	if err != nil {
		return
	}
	defer far.Close()
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.CloseWrite()
	}()
	if _, err := io.Copy(near, far); err != nil {
		if tcp, ok := near.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // A reset keeps the client from taking half an answer for a whole one.
		}
	}
}

func (f *Forwarder) dial(ctx context.Context, r route) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	return f.way.Dial(ctx, r.Container, r.Port.Container)
}
