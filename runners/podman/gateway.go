package podman

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// resolveHostGateway returns the extra hosts, with an address for host-gateway where Podman, before 4.7, has none.
func (e *engine) resolveHostGateway(ctx context.Context, n runners.Networking) ([]string, error) {
	hosts := slices.Clone(n.ExtraHosts)
	for i, entry := range hosts {
		if name, ok := strings.CutSuffix(entry, ":host-gateway"); ok && !e.since(4, 7) {
			address, err := e.hostAddress(ctx, n)
			if err != nil {
				return nil, err
			}
			hosts[i] = name + ":" + address
		}
	}
	return hosts, nil
}

func (e *engine) hostAddress(ctx context.Context, n runners.Networking) (string, error) {
	if n.Mode == "host" || n.Mode == "none" {
		return "127.0.0.1", nil
	}
	// A rootless network's gateway is in a namespace of Podman's, and not on the host.
	if len(n.Networks) > 0 && !e.info.Rootless {
		if gateway, err := e.gatewayOf(ctx, n.Networks[0].Network); err != nil || gateway != "" {
			return gateway, err
		}
	}
	// What cannot be read holds no address.
	addresses, _ := e.host.ReadFile(ctx, "/proc/net/fib_trie")
	routes, _ := e.host.ReadFile(ctx, "/proc/net/route")
	address := ownAddress(string(addresses), string(routes))
	if !address.IsValid() || e.info.Distant {
		return "", errors.New("no address of the host is known for host-gateway: upgrade to Podman 4.7 or later")
	}
	return address.String(), nil
}

func (e *engine) gatewayOf(ctx context.Context, name string) (string, error) {
	var found network
	if err := e.api.call(ctx, get("/networks/%s/json", name), &found); err != nil || len(found.Subnets) == 0 {
		return "", err
	}
	return found.Subnets[0].Gateway, nil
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
