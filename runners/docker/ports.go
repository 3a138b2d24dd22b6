package docker

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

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

var errUnbound = errors.New("a published port has no host port yet")

// awaitBindings waits a few seconds for a started container's host ports, which Docker Desktop reports late.
func (e *engine) awaitBindings(ctx context.Context, name string) {
	// The container has started either way, and the next Inspect tells how it is.
	_ = engineapi.Retry(ctx, func(err error) bool { return errors.Is(err, errUnbound) }, func() error {
		found, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
		if err == nil && lacksBinding(found.Container) && e.publishes(ctx, found.Container.NetworkSettings.Networks) {
			return errUnbound
		}
		return err
	})
}

func lacksBinding(c container.InspectResponse) bool {
	if c.State == nil || !c.State.Running || c.State.Restarting || c.HostConfig == nil || c.NetworkSettings == nil {
		return false
	}
	bound := func(b network.PortBinding) bool { return b.HostPort != "" && b.HostPort != "0" }
	for port := range c.HostConfig.PortBindings {
		if !slices.ContainsFunc(c.NetworkSettings.Ports[port], bound) {
			return true
		}
	}
	return false
}

// publishes reports whether ports are published on any of the networks. On others Docker ignores them without a word.
func (e *engine) publishes(ctx context.Context, networks map[string]*network.EndpointSettings) bool {
	for name := range networks {
		found, _ := get[networkData](ctx, e, "/networks/"+url.PathEscape(name)) // One that is gone publishes nothing.
		if found.Driver == "bridge" && !found.Internal {
			return true
		}
	}
	return false
}
