package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	maxLookups     = 256
	lookupPatience = 20 * time.Second
	// maxAnswers fits the 512 bytes that every client takes.
	maxAnswers = 12
)

// ServeDNS answers queries until the socket is closed. None is ever passed on as it came.
func (g *Gateway) ServeDNS(ctx context.Context, socket *net.UDPConn) error {
	slots := make(chan struct{}, maxLookups)
	for packet := make([]byte, 4096); ; {
		n, from, err := socket.ReadFromUDPAddrPort(packet)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || query.Response || len(query.Questions) != 1 {
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			if reply, err := g.answer(ctx, from.Addr().Unmap(), query).Pack(); err == nil {
				_, _ = socket.WriteToUDPAddrPort(reply, from) // A client that gets no answer asks again.
			}
		}()
	}
}

// answer gives only IPv4 addresses. Asked for any other type of record, it says that the name has none.
func (g *Gateway) answer(ctx context.Context, from netip.Addr, query dnsmessage.Message) *dnsmessage.Message {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	question := query.Questions[0]
	addresses, code := g.addressesOf(ctx, from, canonical(question.Name.String()))
	reply := &dnsmessage.Message{Questions: query.Questions, Header: dnsmessage.Header{
		ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true, RCode: code,
	}}
	for _, address := range addresses[:min(len(addresses), maxAnswers)] {
		if question.Type == dnsmessage.TypeA {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: address.As4()},
			})
		}
	}
	return reply
}

func (g *Gateway) addressesOf(ctx context.Context, from netip.Addr, name string) ([]netip.Addr, dnsmessage.RCode) {
	if name == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, dnsmessage.RCodeSuccess
	}
	if name == "" || strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa") {
		return nil, dnsmessage.RCodeNameError // A server's reverse lookup of its client is no attempt to get out.
	}
	if g.config.Neighbor != nil {
		if addresses, known := g.config.Neighbor(ctx, from, name); len(addresses) > 0 {
			return addresses, dnsmessage.RCodeSuccess
		} else if known {
			return nil, dnsmessage.RCodeNameError
		}
	}
	standIn, err := g.lookUp(ctx, from, name)
	switch failure, _ := errors.AsType[*net.DNSError](err); {
	case err == nil:
		return []netip.Addr{standIn}, dnsmessage.RCodeSuccess
	case errors.Is(err, errRefused), failure != nil && failure.IsNotFound:
		return nil, dnsmessage.RCodeNameError
	}
	return nil, dnsmessage.RCodeServerFailure
}
