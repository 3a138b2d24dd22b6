package daemon

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/cuebox/cuebox/runners"
)

func (s *sandbox) createNetwork(ctx context.Context, network runners.Network) error {
	if network.NoGateway && s.place.dropsHostAddress(ctx) || network.Hosts != nil && s.engine.Info().Name == "docker" {
		network.Options = map[string]string{"com.docker.network.bridge.inhibit_ipv4": "true"}
	}
	create := func(network runners.Network) error {
		return s.pending.during(network.Name, func() error { return s.engine.CreateNetwork(ctx, network) })
	}
	if network.Hosts != nil {
		return s.gateways.createNetwork(ctx, network, create)
	}
	err := create(network)
	if !errors.Is(err, runners.ErrNoSubnet) {
		return err
	}
	// Docker's own pools hold only some thirty networks.
	return inSpareSubnet(24, func(subnet runners.Subnet) error {
		network.Subnets = []runners.Subnet{subnet}
		return create(network)
	})
}

// inSpareSubnet calls create with one subnet after another until it meets no conflict.
func inSpareSubnet(bits int, create func(runners.Subnet) error) (err error) {
	for range 32 {
		if err = create(runners.Subnet{CIDR: spareSubnet(bits).String()}); !errors.Is(err, runners.ErrConflict) {
			break
		}
	}
	return err
}

// spareSubnet returns a random part of 198.18.0.0/15, which is set aside for benchmarks and routed nowhere.
// It prefers one in which this machine has no address.
func spareSubnet(bits int) (subnet netip.Prefix) {
	own, _ := net.InterfaceAddrs() // Without them, the engine still knows its own networks.
	for _, slot := range rand.Perm(512) {
		subnet = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, byte(18 + slot/256), byte(slot), 0}), bits).Masked()
		if !slices.ContainsFunc(own, func(address net.Addr) bool {
			taken, err := netip.ParsePrefix(address.String())
			return err == nil && taken.Overlaps(subnet)
		}) {
			break
		}
	}
	return subnet
}

// dropsHostAddress reports whether [runners.Network.NoGateway] can be had. That takes root, who can still reach a
// container by entering its namespace, and Docker: Podman's name server listens at that address.
func (p place) dropsHostAddress(ctx context.Context) bool {
	return p.confiner != nil && p.ports == nil && p.engine.Info().Name == "docker" && p.host.Info().UID == 0 && p.confiner.Confines(ctx).Entry.Enforced()
}
