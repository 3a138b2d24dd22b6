package gateway

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// judge says why a name may not be reached, if so. Port zero stands for some port.
func judge(rules runners.HostRules, name string, port uint16) runners.HostRefusal {
	lacks := func(list runners.HostList) bool {
		listed, _ := list.Match(name, int(port))
		return !listed
	}
	switch {
	case !isName(name):
		return runners.HostNoName
	case rules.Closed:
		return runners.HostClosed
	case slices.ContainsFunc(rules.Ceilings, lacks):
		return runners.HostForbidden
	case !rules.Audit && lacks(rules.Allowed):
		return runners.HostNotListed
	}
	return ""
}

// usable returns those addresses of an allowed name that it may lead to or, if there are none, why.
func usable(rules runners.HostRules, name string, port uint16, addresses []netip.Addr) ([]netip.Addr, runners.HostRefusal) {
	inexact := func(list runners.HostList) bool {
		_, exact := list.Match(name, int(port))
		return !exact
	}
	var refusal runners.HostRefusal
	switch {
	case slices.ContainsFunc(rules.Ceilings, inexact):
		refusal = runners.HostForbidden
	case !rules.Audit && inexact(rules.Allowed):
		refusal = runners.HostPrivate
	default:
		return addresses, ""
	}
	if public := slices.DeleteFunc(slices.Clone(addresses), isPrivate); len(public) > 0 {
		return public, ""
	}
	return nil, refusal
}

// isName is false for an address too, in any of its spellings: no top-level domain is a number.
func isName(name string) bool {
	labels := strings.Split(name, ".")
	return strings.Trim(labels[len(labels)-1], "0123456789") != "" && !slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
	})
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// notPublic holds what [netip.Addr] takes for public, though it leads into a machine or a site.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),    // carriers, overlay networks, and Alibaba's metadata
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), // benchmarks, and sandboxes
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b:1::/48"),
	netip.MustParsePrefix("2002::/16"),
	netip.MustParsePrefix("fec0::/10"),
}

// translated holds the IPv6 addresses that end in an IPv4 one, to which NAT64 leads.
var translated = netip.MustParsePrefix("64:ff9b::/96")

func isPrivate(address netip.Addr) bool {
	if address = address.Unmap().WithZone(""); translated.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return !address.IsGlobalUnicast() || address.IsPrivate() || slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(address) })
}
