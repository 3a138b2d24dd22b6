package engineapi

import (
	"context"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// The fixed addresses at which a virtual machine reaches its host.
const (
	LimaHost    = "192.168.5.2"
	GVProxyHost = "192.168.127.254"
)

// IsHostGateway reports whether an extra host stands for the host itself.
func IsHostGateway(entry string) bool { return strings.HasSuffix(entry, ":host-gateway") }

// WithHostGateway returns the extra hosts with address in place of host-gateway.
func WithHostGateway(hosts []string, address string) []string {
	hosts = slices.Clone(hosts)
	for i, entry := range hosts {
		if IsHostGateway(entry) {
			hosts[i] = strings.TrimSuffix(entry, "host-gateway") + address
		}
	}
	return hosts
}

// WithHostOfVM is [WithHostGateway] for an engine in a virtual machine, whose own host.docker.internal works.
func WithHostOfVM(hosts []string, address string) []string {
	own := func(entry string) bool { return entry == "host.docker.internal:host-gateway" }
	return WithHostGateway(slices.DeleteFunc(slices.Clone(hosts), own), address)
}

// HostAddress returns an address at which a rootless container reaches a Linux host, or nothing.
func HostAddress(ctx context.Context, host runners.Host) string {
	// What cannot be read holds no address.
	addresses, _ := host.ReadFile(ctx, "/proc/net/fib_trie")
	routes, _ := host.ReadFile(ctx, "/proc/net/route")
	if address := ownAddress(string(addresses), string(routes)); address.IsValid() {
		return address.String()
	}
	return ""
}

// ownAddress picks from /proc/net/fib_trie the host's address that is nearest to its default gateway
// in /proc/net/route: the others are mostly bridges, which come and go.
func ownAddress(trie, routes string) netip.Addr {
	gateway := defaultGateway(routes)
	var best, leaf netip.Addr
	for line := range strings.Lines(trie) {
		line = strings.TrimSpace(line)
		if text, ok := strings.CutPrefix(line, "|-- "); ok {
			leaf, _ = netip.ParseAddr(text)
		} else if line == "/32 host LOCAL" && leaf.Is4() && !leaf.IsLoopback() &&
			(!best.IsValid() || number(leaf)^gateway < number(best)^gateway) {
			best = leaf
		}
	}
	return best
}

func number(address netip.Addr) uint32 { return binary.BigEndian.Uint32(address.AsSlice()) }

func defaultGateway(routes string) uint32 {
	for line := range strings.Lines(routes) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "00000000" {
			gateway, _ := strconv.ParseUint(fields[2], 16, 32)
			return binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, uint32(gateway)))
		}
	}
	return 0
}
