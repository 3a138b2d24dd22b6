package gateway

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	dialPatience = 30 * time.Second
	// headStart is how long an address is tried alone, as in RFC 8305.
	headStart = 250 * time.Millisecond
)

// resolve keeps search domains from turning an allowed name into another. A name of one label can only be meant for them.
func resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	if strings.Contains(name, ".") {
		name += "."
	}
	// With that dot, the C library would pass over /etc/hosts.
	return (&net.Resolver{PreferGo: true}).LookupNetIP(ctx, "ip", name)
}

func dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

// dialFirst returns the first connection to any of the addresses. One that hangs does not hold up the next.
func dialFirst(ctx context.Context, dial func(context.Context, netip.AddrPort) (net.Conn, error), addresses []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(addresses))
	try := func(address netip.Addr) {
		conn, err := dial(ctx, netip.AddrPortFrom(address.Unmap(), port))
		if err != nil {
			failed <- err
			return
		}
		select {
		case connected <- conn:
		case <-ctx.Done():
			conn.Close()
		}
	}
	err := errRefused
	for pending := 0; pending+len(addresses) > 0; {
		if len(addresses) > 0 {
			go try(addresses[0])
			addresses, pending = addresses[1:], pending+1
		}
		select {
		case conn := <-connected:
			return conn, nil
		case err = <-failed:
			pending--
		case <-time.After(headStart):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, err
}
