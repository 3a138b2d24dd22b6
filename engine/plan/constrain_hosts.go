package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// smallestSubnet leaves a gateway room for 11 names.
const smallestSubnet = 26

// addGateways gives each network a gateway to the allowed hosts, and a network to the steps that have none. It returns the nodes with that one.
func (c *constrainer) addGateways(profile *spec.Profile, planned, all []*node) []*node {
	at := profilePlace(profile, profile.Constraints.Written["allowed_hosts"], "constraints.allowed_hosts")
	const name = "cuebox.steps"
	own := &node{at: at, Operation: Operation{
		ID: operationID(KindNetwork, name), Stage: Provision, Kind: KindNetwork, Name: name, Cause: "steps in an image reach the allowed hosts through it", Pos: at.pos,
		Network: &Network{Network: runners.Network{Name: Project + "_" + name, Labels: map[string]string{Label: SandboxID}}},
	}}
	for _, n := range all {
		for _, create := range n.Creates() {
			if networking := &create.Container.Networking; networking.Mode == "bridge" && create.Service == "" {
				networking.Mode, networking.Networks = "", []runners.Attachment{{Network: own.Network.Name}}
				n.edges = slices.Clip(n.edges)
				n.uses(own.ID)
				if !slices.Contains(planned, own) {
					planned = append(planned, own)
				}
			}
		}
	}
	for _, n := range planned {
		if n.Network != nil {
			n.Network.Hosts = rules.Hosts(c.limits)
			n.Network.Hosts.Closed = n.Network.Internal
			c.checkRoom(n, all)
		}
	}
	return planned
}

// checkRoom refuses a fixed subnet that leaves none for the gateway.
func (c *constrainer) checkRoom(network *node, all []*node) {
	for _, subnet := range network.Network.Subnets {
		prefix, err := netip.ParsePrefix(subnet.CIDR)
		if err != nil || !prefix.Addr().Is4() {
			continue
		}
		at := c.positions.at("networks", network.Name, "ipam")
		if prefix.Bits() > smallestSubnet {
			c.found.refuse(at, subnet.CIDR+" has no room for the gateway to constraints.allowed_hosts", fmt.Sprintf("make it a /%d or larger", smallestSubnet))
			return
		}
		kept, used := runners.GatewayRange(prefix), []string{subnet.Range, subnet.Gateway + "/32"}
		for _, n := range all {
			for _, create := range n.Creates() {
				for _, attachment := range create.Container.Networking.Networks {
					used = append(used, attachment.IPv4+"/32")
				}
			}
		}
		for _, text := range used {
			if taken, err := netip.ParsePrefix(text); err == nil && taken.Overlaps(kept) {
				message := fmt.Sprintf("%s reaches into %s, which the gateway to constraints.allowed_hosts takes", strings.TrimSuffix(text, "/32"), kept)
				c.found.refuse(at, message, "keep to the first three quarters of the subnet")
			}
		}
	}
}

// hostsLimit is constraints.allowed_hosts as an [enforcedLimit].
func hostsLimit(limits spec.Limits, runner RunnerFacts) enforcedLimit {
	limit := enforcedLimit{field: "allowed_hosts", value: cmp.Or(strings.Join(limits.AllowedHosts, ", "), "none"), onHost: runner.Confinement.Gateway}
	if limits.AuditHosts {
		limit.value = "every name that the policy allows (--audit-hosts)"
	}
	engine := valueOf(runner.Engine).Gateway
	switch {
	case !engine.Enforced():
		limit.whyNot = cmp.Or(engine.WhyNot, "it has no gateway")
	case !limit.onHost.Enforced():
		limit.whyNot = limit.onHost.WhyNot
	case (runner.Host.UID == 0 || runner.Engine.Rootless) && !runner.Confinement.Entry.Enforced():
		limit.whyNot = runner.Confinement.Entry.WhyNot
	default:
		limit.inContainers = engine.Means
	}
	return limit
}
