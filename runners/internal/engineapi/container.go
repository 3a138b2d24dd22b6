package engineapi

import (
	"cmp"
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
