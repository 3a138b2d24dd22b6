package podman

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// resolveHostGateway returns the extra hosts, with an address for host-gateway where Podman has none:
// before 4.7, and in a machine before 5.6.
func (e *engine) resolveHostGateway(ctx context.Context, n runners.Networking) ([]string, error) {
	switch {
	case !slices.ContainsFunc(n.ExtraHosts, engineapi.IsHostGateway):
	case e.behindGVProxy() && !e.since(5, 6):
		return engineapi.WithHostOfVM(n.ExtraHosts, engineapi.GVProxyHost), nil
	case !e.since(4, 7):
		address, err := e.hostAddress(ctx, n)
		return engineapi.WithHostGateway(n.ExtraHosts, address), err
	}
	return n.ExtraHosts, nil
}

// behindGVProxy reports whether the engine is a Podman machine on macOS or Linux.
func (e *engine) behindGVProxy() bool {
	path := e.link.Address.Path
	return e.host.Info().OS == "darwin" && !e.info.Distant ||
		strings.Contains(path, "/podman/") && (strings.HasSuffix(path, "-api.sock") || strings.Contains(path, "/machine/"))
}

func (e *engine) hostAddress(ctx context.Context, n runners.Networking) (string, error) {
	if n.Mode == "host" || n.Mode == "none" {
		return "127.0.0.1", nil
	}
	// A rootless network's gateway is in a namespace of Podman's, and not on the host.
	if len(n.Networks) > 0 && !e.info.Rootless {
		if gateway, err := e.api.gatewayOf(ctx, n.Networks[0].Network); err != nil || gateway != "" {
			return gateway, err
		}
	}
	address := engineapi.HostAddress(ctx, e.host)
	if address == "" || e.info.Distant {
		return "", errors.New("no address of the host is known for host-gateway: upgrade to Podman 4.7 or later")
	}
	return address, nil
}

func (a *api) gatewayOf(ctx context.Context, name string) (string, error) {
	var found network
	if err := a.call(ctx, get("/networks/%s/json", name), &found); err != nil || len(found.Subnets) == 0 {
		return "", err
	}
	return found.Subnets[0].Gateway, nil
}
