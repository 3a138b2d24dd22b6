package podman

import (
	"context"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// resolvePorts fits the ports' addresses to the engine. None is added for host-gateway: as root Podman 5 binds a port
// before the bridge exists, at each restart too, and without root that address is one of the local network's.
func (e *engine) resolvePorts(ctx context.Context, n runners.Networking) []runners.Port {
	switch {
	case e.info.NoIPv6Proxy:
		return e.api.withoutDeadIPv6(ctx, n)
	case !e.info.Distant && slices.ContainsFunc(n.Ports, engineapi.AsksForMore):
		return slices.Concat(n.Ports, engineapi.FurtherPorts(ctx, e.host, n.Ports, ""))
	}
	return n.Ports
}

// withoutDeadIPv6 moves to 127.0.0.1 the ports on which Podman would accept connections and never answer.
func (a *api) withoutDeadIPv6(ctx context.Context, n runners.Networking) (ports []runners.Port) {
	var dead []runners.Port
	for _, p := range n.Ports {
		if p.HostIP == "::1" || strings.Contains(p.HostIP, ":") && !a.hasIPv6(ctx, n.Networks) {
			dead = append(dead, p)
		} else {
			ports = append(ports, p)
		}
	}
	for _, p := range dead {
		if !slices.ContainsFunc(ports, func(other runners.Port) bool {
			return other.Host == p.Host && other.Protocol == p.Protocol && p.Host != 0
		}) {
			p.HostIP = "127.0.0.1"
			ports = append(ports, p)
		}
	}
	return ports
}

func (a *api) hasIPv6(ctx context.Context, networks []runners.Attachment) bool {
	return slices.ContainsFunc(networks, func(attached runners.Attachment) bool {
		var found network
		_ = a.call(ctx, get("/networks/%s/json", attached.Network), &found) // Creating the container will tell of a missing one.
		return found.IPv6
	})
}
