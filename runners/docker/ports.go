package docker

import (
	"context"
	"net/netip"
	"slices"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// resolvePorts adds the further addresses that ports ask for. An engine in a virtual machine
// gets none: there host-gateway leads to the host's own loopback.
func (e *engine) resolvePorts(ctx context.Context, ports []runners.Port) []runners.Port {
	if !slices.ContainsFunc(ports, engineapi.AsksForMore) || e.info.Distant || !e.runsOnHost(ctx) {
		return ports
	}
	var gateway string
	if !e.info.NoGatewayPorts && slices.ContainsFunc(ports, func(p runners.Port) bool { return p.AlsoGateway }) {
		gateway = e.bridgeAddress(ctx)
	}
	return slices.Concat(ports, engineapi.FurtherPorts(ctx, e.host, ports, gateway))
}

// bridgeAddress returns the host's address on the default bridge, which is host-gateway's.
func (e *engine) bridgeAddress(ctx context.Context) string {
	bridge, _ := get[networkData](ctx, e, "/networks/bridge") // An engine without that bridge has no host-gateway.
	for _, config := range bridge.IPAM.Config {
		if gateway, err := netip.ParseAddr(config.Gateway); err == nil && gateway.Is4() {
			return config.Gateway
		}
		// Docker leaves the gateway unsaid in the run in which it creates the bridge.
		if subnet, err := netip.ParsePrefix(config.Subnet); err == nil && subnet.Addr().Is4() {
			return subnet.Addr().Next().String()
		}
	}
	return ""
}
