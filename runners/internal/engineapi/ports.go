package engineapi

import (
	"context"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// FurtherPorts returns the ports that [runners.Port.AlsoIPv6] and [runners.Port.AlsoGateway] ask for, on an engine
// that runs on host. An empty gateway leaves those out, and so does a host without ::1 the others.
func FurtherPorts(ctx context.Context, host runners.Host, ports []runners.Port, gateway string) (further []runners.Port) {
	addresses, _ := host.ReadFile(ctx, "/proc/net/if_inet6") // What cannot be read holds no address.
	hasIPv6 := strings.Contains(string(addresses), "00000000000000000000000000000001 ")
	add := func(asked bool, p runners.Port, address string) {
		if asked && p.Host != 0 {
			further = append(further, runners.Port{Container: p.Container, Protocol: p.Protocol, HostIP: address, Host: p.Host})
		}
	}
	for _, p := range ports {
		add(p.AlsoIPv6 && hasIPv6, p, "::1")
		add(p.AlsoGateway && gateway != "", p, gateway)
	}
	return further
}

// AsksForMore reports whether a port has [FurtherPorts].
func AsksForMore(p runners.Port) bool { return p.AlsoIPv6 || p.AlsoGateway }
