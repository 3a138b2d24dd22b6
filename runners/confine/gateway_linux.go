package confine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/internal/gateway"
)

const (
	// maxListeners bounds the pairs of a name and a port that one gateway serves.
	maxListeners = 1024
	maxPacket    = 2048
	// catchUp is how long after a listener was made a packet may still be read that came before it.
	catchUp = 2 * time.Second
)

// gatekeeper is the caller's side of a [link].
type gatekeeper struct {
	gateway *gateway.Gateway
	relay   *relay
	raw     *net.IPConn
	// asking gives one question at a time to the helper.
	asking sync.Mutex
	helper channel
	// opened says when each listener was made.
	opened map[netip.AddrPort]time.Time
}

// keepGate serves a link until the relay is closed. If it cannot go on, it closes the relay itself.
func keepGate(g *gateway.Gateway, helper channel, r *relay) (*gatekeeper, error) {
	context.AfterFunc(r.ended, func() { helper.Close() })
	var sockets []net.PacketConn
	for range 2 {
		socket, err := take(helper, net.FilePacketConn)
		if err != nil {
			return nil, fmt.Errorf("open the gateway: %w", err)
		}
		context.AfterFunc(r.ended, func() { socket.Close() })
		sockets = append(sockets, socket)
	}
	k := &gatekeeper{gateway: g, helper: helper, relay: r, raw: sockets[0].(*net.IPConn), opened: map[netip.AddrPort]time.Time{}}
	go func() { r.fail(g.ServeDNS(r.ended, sockets[1].(*net.UDPConn))) }()
	go func() { r.fail(k.admitAll()) }()
	return k, nil
}

func (k *gatekeeper) admitAll() error {
	for packet := make([]byte, maxPacket); ; {
		n, err := k.raw.Read(packet)
		if err == nil {
			err = k.admit(packet[:n])
		}
		if err != nil {
			return err
		}
	}
}

// admit has the kernel answer the first packet of a connection: from a listener if it is allowed, and else with a refusal.
func (k *gatekeeper) admit(packet []byte) error {
	const tcpHeader = 20
	segment := packet[min(int(packet[0]&0xf)*4, len(packet)):]
	if len(segment) < tcpHeader {
		return nil
	}
	from := netip.AddrFrom4([4]byte(packet[12:]))
	to := netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:])), binary.BigEndian.Uint16(segment[2:]))
	switch opened, listening := k.opened[to]; {
	case listening && time.Since(opened) > catchUp:
		return nil
	case !listening && k.gateway.Admit(from, to, len(k.opened) >= maxListeners):
		if err := k.listen(to); err != nil {
			return err
		}
	}
	setChecksum(packet[12:20], segment)
	_, _ = k.raw.WriteToIP(packet, &net.IPAddr{IP: to.Addr().AsSlice()}) // If that fails, the client sends it again.
	return nil
}

func (k *gatekeeper) listen(at netip.AddrPort) error {
	listener, err := ask(k, message{Listen: at}, net.FileListener)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil // The helper has ended with its command, and whoever waits for it sees to the rest.
	} else if err != nil {
		return err
	}
	k.opened[at] = time.Now()
	k.relay.accept(listener, route{dial: k.gateway.Dial, send: k.gateway.Send})
	return nil
}

func ask[Socket any](k *gatekeeper, question message, open func(*os.File) (Socket, error)) (Socket, error) {
	k.asking.Lock()
	defer k.asking.Unlock()
	_ = k.helper.send(question) // If that fails, no answer comes.
	return take(k.helper, open)
}

// setChecksum finishes what the sender has left to a network card.
func setChecksum(addresses, segment []byte) {
	const at, tcp = 16, 6
	clear(segment[at : at+2])
	sum := uint32(tcp + len(segment))
	for word := range slices.Chunk(slices.Concat(addresses, segment, make([]byte, len(segment)%2)), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(segment[at:], ^uint16(sum))
}
