package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/gateway"
)

// commandLink is that of a confined command. Its addresses are set aside for benchmarks, and routed nowhere.
var commandLink = link{Address: netip.MustParsePrefix("198.18.0.1/30"), Range: netip.MustParsePrefix("198.18.0.0/20"), Router: true}

func commandGateway(of *runners.Gateway) *gateway.Gateway {
	return gateway.New(gateway.Config{Rules: of.Rules, Range: commandLink.Range, Report: func(_ netip.Addr, request runners.HostRequest) {
		if of.Report != nil {
			of.Report(request)
		}
	}})
}

// setUpGateway joins the command's network to a link, and hands the caller the channel to that.
// The link has a namespace of its own, so that its listeners take no port from the command.
func setUpGateway(control channel) error {
	ours, theirs, err := channelPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, since the thread changes its namespace
		err := makeCommandLink()
		if made <- err; err == nil {
			commandLink.serve(ours)
		}
	}()
	if err := <-made; err != nil {
		return err
	}
	if err := routeToLink(); err != nil {
		return err
	}
	return control.send(message{Gateway: true}, theirs)
}

func makeCommandLink() error {
	command, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer command.Close()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.PeerNamespace = linkName, linkName, netlink.NsFd(command.Fd())
	pair.Index = 3 // If both ends had the same, the kernel would take up to a second to notice that they are up.
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("make a veth pair: %w", err)
	}
	return commandLink.setUp()
}

func routeToLink() error {
	router := commandLink.Address.Addr()
	if err := raise(netip.PrefixFrom(router.Next(), commandLink.Address.Bits())); err != nil {
		return err
	}
	// A datagram that is only dropped would leave its sender waiting.
	queries, others := netlink.NewRule(), netlink.NewRule()
	queries.Priority, queries.Table, queries.Dst = 1, unix.RT_TABLE_MAIN, ipNet(netip.PrefixFrom(router, 32))
	others.Priority, others.Type, others.IPProto, others.IifName = 2, unix.FR_ACT_UNREACHABLE, unix.IPPROTO_UDP, "lo"
	return errors.Join(netlink.RouteAdd(&netlink.Route{Gw: router.AsSlice()}), netlink.RuleAdd(queries), netlink.RuleAdd(others))
}

// useGatewayForNames comes once the view is entered. The host's own table of names is for the gateway to read.
func useGatewayForNames() error {
	self, _ := os.Hostname()
	if err := cover("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.0.1 "+self+"\n"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cover("/etc/resolv.conf", fmt.Sprintf("nameserver %s\nsearch .\n", commandLink.Address.Addr()))
}

// cover mounts a file with this content over one of the view, or over a link, whose target the host may replace at any time.
func cover(path, content string) error {
	const draft = "/dev/shm/.cuebox" // The view has a folder of its own there.
	defer os.Remove(draft)
	if err := errors.Join(os.WriteFile(draft, []byte(content), 0o600), os.Chmod(draft, 0o444)); err != nil {
		return err
	}
	mount, err := layer{source: draft}.open()
	if err == nil {
		err = errors.Join(attach(mount, path), mount.Close())
	}
	if err != nil {
		return fmt.Errorf("replace %s: %w", path, err)
	}
	return nil
}
