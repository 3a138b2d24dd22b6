package confine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners/internal/gateway"
)

const (
	linkName = "eth0"
	// ourMark is on the packets of a gateway's own sockets.
	ourMark = 1
)

// link is the network namespace of a gateway, as a helper sets it up. Its one interface faces a private network,
// and nothing leads on from it: all that gets out does so through the sockets that the helper hands over.
//
// No socket can listen on all ports. So the kernel's refusal of a connection is dropped, the caller sees
// the first packet on a raw socket, has a listener made if it will, and sends the packet again.
type link struct {
	// Address is the interface's, with the length of its subnet.
	Address netip.Prefix
	// Range is the gateway's.
	Range netip.Prefix
	// Router is set if packets for all other addresses come too.
	Router bool
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// raise gives this thread's interface an address.
func raise(address netip.Prefix) error {
	device, err := netlink.LinkByName(linkName)
	if err != nil {
		return err
	}
	return errors.Join(netlink.AddrReplace(device, &netlink.Addr{IPNet: ipNet(address)}), netlink.LinkSetUp(device))
}

func (l link) setUp() error {
	if err := errors.Join(raiseLoopback(), raise(l.Address)); err != nil {
		return err
	}
	const loopbackIndex = 1
	ours, except := l.Range, netip.PrefixFrom(l.Range.Addr(), 32)
	if l.Router {
		ours, except = netip.PrefixFrom(netip.IPv4Unspecified(), 0), l.Address.Masked()
	}
	for _, route := range []netlink.Route{
		{Type: unix.RTN_LOCAL, Dst: ipNet(ours), LinkIndex: loopbackIndex, Scope: unix.RT_SCOPE_HOST},
		{Type: unix.RTN_THROW, Dst: ipNet(except)},
	} {
		route.Table = unix.RT_TABLE_LOCAL
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("add a route: %w", err)
		}
	}
	for name, value := range map[string]string{
		"fwmark_reflect": "1", "ip_unprivileged_port_start": "0", "icmp_ratemask": "0", "ip_forward": "0",
		"conf/all/rp_filter": "0", "conf/" + linkName + "/rp_filter": "0", "conf/all/arp_ignore": "0", "conf/" + linkName + "/arp_ignore": "0",
	} {
		if err := writeSetting("/proc/sys/net/ipv4/"+name, value); err != nil {
			return err
		}
	}
	// The kernel's own answers have the mark of the packet that they answer, and so pass only the second time.
	drop := netlink.NewRule()
	drop.Priority, drop.Type, drop.IPProto, drop.IifName, drop.Mask = 1, unix.FR_ACT_BLACKHOLE, unix.IPPROTO_TCP, "lo", new(uint32(ourMark))
	if err := netlink.RuleAdd(drop); err != nil {
		return fmt.Errorf("add a routing rule: %w", err)
	}
	return nil
}

// serve hands the caller a raw socket and the name server's, and then each that it asks for.
func (l link) serve(control channel) {
	defer control.Close()
	control.hand(openRaw())
	control.hand(fileOf(net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(gateway.Address(l.Range), 53)))))
	for {
		m, err := control.receive()
		if err != nil {
			return
		}
		if m.Listen.IsValid() {
			listener, err := marked().Listen(context.Background(), "tcp4", m.Listen.String())
			tcp, _ := listener.(*net.TCPListener)
			control.hand(fileOf(tcp, err))
		} else {
			control.hand(openBare())
		}
	}
}

// openBare returns a TCP socket that is yet to be connected.
func openBare() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "bare"), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, ourMark)
}

func marked() *net.ListenConfig {
	config := &net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		closed := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, ourMark) })
		return errors.Join(closed, err)
	}}
	config.SetMultipathTCP(false)
	return config
}

// openRaw returns a socket that gets the first packet of each connection, unless it has sent that itself.
func openRaw() (*os.File, error) {
	const flagsAt, syn, ack = 13, 0x02, 0x10
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtMark}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: ourMark, SkipTrue: 5},
		bpf.LoadMemShift{}, bpf.LoadIndirect{Off: flagsAt, Size: 1}, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: syn | ack},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: syn, SkipTrue: 1},
		bpf.RetConstant{Val: maxPacket},
		bpf.RetConstant{},
	})
	if err != nil {
		return nil, err
	}
	conn, err := marked().ListenPacket(context.Background(), "ip4:tcp", "0.0.0.0")
	if err != nil {
		return nil, err
	}
	raw, err := ipv4.NewRawConn(conn) // From now on packets are sent with their own header.
	if err == nil {
		err = errors.Join(raw.SetBPF(filter), conn.(*net.IPConn).SetReadBuffer(4<<20))
	}
	return fileOf(conn.(*net.IPConn), err)
}
