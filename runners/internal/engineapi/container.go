package engineapi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// ClearsCommand reports whether the container is to run the image's entrypoint alone. Engines take
// an empty command for a missing one, and drop the image's only if they are given an entrypoint.
func ClearsCommand(c runners.Container) bool {
	return c.Entrypoint == nil && c.Command != nil && len(c.Command) == 0
}

// CheckSubpaths keeps an engine that does not know of subpaths from mounting the whole volume instead.
func CheckSubpaths(c runners.Container, info runners.EngineInfo) error {
	if info.Subpaths || !slices.ContainsFunc(c.Mounts, func(m runners.Mount) bool { return m.Subpath != "" }) {
		return nil
	}
	return Fail(nil, "%s %s cannot mount a subpath of a volume", info.Name, info.Version)
}

// SecurityOption splits an option, which may be written name=value or name:value.
func SecurityOption(option string) (name, value string) {
	if i := strings.IndexAny(option, "=:"); i >= 0 {
		return option[:i], option[i+1:]
	}
	return option, ""
}

// SortPorts puts published ports in a stable order, those that answer on 127.0.0.1 first, and spells "all addresses" one way.
func SortPorts(ports []runners.Port) []runners.Port {
	for i := range ports {
		ports[i].HostIP = cmp.Or(ports[i].HostIP, "0.0.0.0")
	}
	rank := func(p runners.Port) string {
		if p.HostIP == "127.0.0.1" || p.HostIP == "0.0.0.0" {
			return " " + p.HostIP
		}
		return p.HostIP
	}
	slices.SortFunc(ports, func(a, b runners.Port) int {
		return cmp.Or(a.Container-b.Container, cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(rank(a), rank(b)), a.Host-b.Host)
	})
	return ports
}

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
