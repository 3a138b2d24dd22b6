// Package gateway decides what passes from a private network to outside names.
//
// Its name server gives each allowed name a stand-in address. A connection to that address thus tells
// which name it is for, whatever its protocol, and is joined to one that the gateway makes to the real host.
// Names that are not allowed are asked of nobody. The sockets are the business of a [Host].
package gateway

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Host is a machine that can put a gateway on a container's network.
type Host interface {
	// ServeGateway returns once g answers there. It serves until ctx ends, or until it breaks.
	ServeGateway(ctx context.Context, site Site, g *Gateway) (Serving, error)
	// DialLent connects to an address on a gateway's network, with the socket that [Serving.Lend] sends.
	DialLent(ctx context.Context, lender *net.UnixConn, address string) (net.Conn, error)
}

// Serving is a gateway at its site.
type Serving struct {
	Ended <-chan struct{}
	// Lend sends another program a socket of the site's network, on which the machine itself has no address.
	Lend func(to *net.UnixConn)
}

// Site is a container that does nothing but lend its interface, eth0, to a gateway.
type Site struct {
	PID int
	// Address is the interface's, with the length of its subnet.
	Address netip.Prefix
	// Move is set if the container cannot be entered. It moves the interface to the network namespace of a process.
	Move func(ctx context.Context, pid int) error
}

// Config is what a gateway is made of.
type Config struct {
	Rules runners.HostRules
	// Range holds the gateway's own address, which is the second, and the stand-ins.
	Range netip.Prefix
	// Report is told of each request before it is answered.
	Report func(from netip.Addr, request runners.HostRequest)
	// Neighbor, if set, looks a name up among those of the sandbox itself.
	Neighbor func(ctx context.Context, from netip.Addr, name string) (addresses []netip.Addr, known bool)
	// Resolve and Dial reach the outside. They are the machine's own if they are nil.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

const (
	// reserved is how many addresses at the start of the range stand for no name.
	reserved = 4
	// freshFor is how long the real addresses of a name are used before they are looked up again.
	freshFor = 10 * time.Second
)

var errRefused = errors.New("the host is not allowed")

// Gateway is safe for concurrent use.
type Gateway struct {
	config Config

	mu       sync.Mutex
	standIns map[string]netip.Addr
	names    map[netip.Addr]resolved
}

type resolved struct {
	name      string
	addresses []netip.Addr
	at        time.Time
}

// New returns a gateway that knows no name yet.
func New(config Config) *Gateway {
	if config.Resolve == nil {
		config.Resolve = resolve
	}
	if config.Dial == nil {
		config.Dial = dial
	}
	return &Gateway{config: config, standIns: map[string]netip.Addr{}, names: map[netip.Addr]resolved{}}
}

// Range is that of its [Config].
func (g *Gateway) Range() netip.Prefix { return g.config.Range }

// Address returns where the gateway of a range, and its name server, are reached.
func Address(of netip.Prefix) netip.Addr { return of.Addr().Next() }

// report returns whether the request is let through.
func (g *Gateway) report(from netip.Addr, name string, port uint16, refusal runners.HostRefusal) bool {
	g.config.Report(from, runners.HostRequest{Name: name, Port: int(port), Refusal: refusal})
	return refusal == ""
}

// lookUp returns the stand-in of a name.
func (g *Gateway) lookUp(ctx context.Context, from netip.Addr, name string) (netip.Addr, error) {
	found, err := g.check(ctx, from, name, 0)
	if err != nil {
		return netip.Addr{}, err
	}
	standIn := g.assign(found)
	if !standIn.IsValid() {
		g.report(from, name, 0, runners.HostTooMany)
		return netip.Addr{}, errRefused
	}
	g.report(from, name, 0, "")
	return standIn, nil
}

// check looks up a name that may be reached, and reports one that may not.
func (g *Gateway) check(ctx context.Context, from netip.Addr, name string, port uint16) (resolved, error) {
	var found resolved
	refusal := judge(g.config.Rules, name, port)
	if refusal == "" {
		g.mu.Lock()
		found = g.names[g.standIns[name]]
		g.mu.Unlock()
		if time.Since(found.at) > freshFor {
			addresses, err := g.config.Resolve(ctx, name)
			if err != nil {
				return resolved{}, err
			}
			found = resolved{name, addresses, time.Now()}
		}
		_, refusal = usable(g.config.Rules, name, port, found.addresses)
	}
	if refusal != "" {
		g.report(from, name, port, refusal)
		return resolved{}, errRefused
	}
	return found, nil
}

// assign notes what was found, and returns the name's stand-in. That is not valid if the range is full.
func (g *Gateway) assign(found resolved) netip.Addr {
	g.mu.Lock()
	defer g.mu.Unlock()
	standIn, known := g.standIns[found.name]
	if !known {
		standIn = g.freeStandIn(found.name)
	}
	if standIn.IsValid() {
		g.standIns[found.name], g.names[standIn] = standIn, found
	}
	return standIn
}

// freeStandIn starts from a hash of the name, so that an address which a program remembers
// still holds with a gateway that was started again.
func (g *Gateway) freeStandIn(name string) netip.Addr {
	room := uint32(1)<<min(32-g.config.Range.Bits(), 12) - reserved - 1 // the last is for broadcasts
	first := crc32.ChecksumIEEE([]byte(name)) % room
	for i := range room {
		offset, address := reserved+(first+i)%room, g.config.Range.Addr().As4()
		address[2], address[3] = address[2]|byte(offset>>8), address[3]|byte(offset)
		if _, taken := g.names[netip.AddrFrom4(address)]; !taken {
			return netip.AddrFrom4(address)
		}
	}
	return netip.Addr{}
}

// nameOf returns the name that an address stands for, or else the address itself.
func (g *Gateway) nameOf(address netip.Addr) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.names[address].name, address.String())
}

// Admit reports whether a connection may begin. full is set if no further address and port can be listened on.
func (g *Gateway) Admit(from netip.Addr, to netip.AddrPort, full bool) bool {
	name := g.nameOf(to.Addr())
	refusal := judge(g.config.Rules, name, to.Port())
	if refusal == "" && full {
		refusal = runners.HostTooMany
	}
	return to.Port() != 0 && (refusal == "" || g.report(from, name, to.Port(), refusal))
}

func ends(inner net.Conn) (from netip.Addr, to netip.AddrPort) {
	return netip.MustParseAddrPort(inner.RemoteAddr().String()).Addr(), netip.MustParseAddrPort(inner.LocalAddr().String())
}

// Dial connects to the real host that a connection to a stand-in is for, at an address that it has checked.
func (g *Gateway) Dial(ctx context.Context, inner net.Conn) (net.Conn, error) {
	from, to := ends(inner)
	found, err := g.check(ctx, from, g.nameOf(to.Addr()), to.Port())
	if err != nil {
		return nil, err
	}
	g.assign(found)
	g.report(from, found.name, to.Port(), "")
	addresses, _ := usable(g.config.Rules, found.name, to.Port(), found.addresses)
	return dialFirst(ctx, g.config.Dial, addresses, to.Port())
}
