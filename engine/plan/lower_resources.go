package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// resourceLowerer adds the project's networks and volumes, each when it is first used.
type resourceLowerer struct {
	stack  *stack
	graph  *graph
	paths  *pathLowerer
	claims *claims
	found  *findings
}

// network returns the engine's name for a network of the project, and makes user wait for it.
func (l *resourceLowerer) network(user *node, name string) string {
	n := l.graph.byID[operationID(KindNetwork, name)]
	if n == nil {
		n = l.addNetwork(name, user.Name)
	}
	user.uses(n.ID)
	return n.Network.Name
}

// bridgeNameOption names a network's interface on the host, which two sandboxes cannot share.
const bridgeNameOption = "com.docker.network.bridge.name"

func (l *resourceLowerer) addNetwork(name, user string) *node {
	config := l.stack.project.Networks[name]
	n := l.graph.add(Operation{Stage: Provision, Kind: KindNetwork, Name: name, Cause: user + " joins it"}, l.stack.positions.at("networks", name))
	l.stack.reviewKeys("networks", name, config)
	network := &Network{External: bool(config.External)}
	n.Network, network.Name = network, l.name(n, config.Name, network.External)
	if network.External {
		return n
	}
	network.Driver, network.Options = config.Driver, maps.Clone(config.DriverOpts)
	network.Labels = ownedLabels(config.Labels, "network", name)
	network.Internal, network.IPv6 = config.Internal, valueOf(config.EnableIPv6)
	network.Subnets = l.subnets(name, config.Ipam)
	if bridge, ok := network.Options[bridgeNameOption]; ok {
		delete(network.Options, bridgeNameOption)
		l.found.note(Rewritten, l.stack.positions.at("networks", name, "driver_opts"), "the engine names the bridge, instead of %s", bridge)
	}
	if config.EnableIPv4 != nil && !*config.EnableIPv4 {
		l.found.unsupported(l.stack.positions.at("networks", name, "enable_ipv4"), "a network always has IPv4")
	}
	return n
}

func (l *resourceLowerer) subnets(network string, ipam types.IPAMConfig) []runners.Subnet {
	at := l.stack.positions.at("networks", network, "ipam")
	if ipam.Driver != "" && ipam.Driver != "default" {
		l.found.unsupported(at, "addresses come from the engine's default driver, not from "+ipam.Driver)
	}
	var subnets []runners.Subnet
	for _, config := range ipam.Config {
		pool := valueOf(config)
		prefix, err := netip.ParsePrefix(pool.Subnet)
		if err != nil {
			l.found.refuse(at, fmt.Sprintf("%q is not a subnet", pool.Subnet), "write one such as 10.5.0.0/24")
			continue
		}
		subnet := runners.Subnet{CIDR: prefix.Masked().String(), Gateway: pool.Gateway, Range: pool.IPRange}
		l.claims.add(at, Claim{Kind: ClaimSubnet, Value: subnet.CIDR, Owner: network})
		subnets = append(subnets, subnet)
	}
	return subnets
}

// volume returns the engine's name for a volume of the project, and makes user wait for it.
func (l *resourceLowerer) volume(user *node, name string) string {
	n := l.graph.byID[operationID(KindVolume, name)]
	if n == nil {
		n = l.addVolume(name, user.Name)
	}
	user.uses(n.ID)
	return n.Volume.Name
}

func (l *resourceLowerer) addVolume(name, user string) *node {
	config := l.stack.project.Volumes[name]
	n := l.graph.add(Operation{Stage: Provision, Kind: KindVolume, Name: name, Cause: user + " mounts it"}, l.stack.positions.at("volumes", name))
	l.stack.reviewKeys("volumes", name, config)
	n.Volume = &Volume{External: bool(config.External)}
	n.Volume.Name = l.name(n, config.Name, n.Volume.External)
	if n.Volume.External {
		return n
	}
	n.Volume.Driver, n.Volume.Options = config.Driver, maps.Clone(config.DriverOpts)
	n.Volume.Labels = ownedLabels(config.Labels, "volume", name)
	binds, writable := bindsDevice(config.DriverOpts)
	if device := config.DriverOpts["device"]; device != "" && binds {
		n.Volume.Options["device"] = l.paths.mounted(n, l.stack.positions.at("volumes", name, "driver_opts"), device, writable)
		l.graph.awaitEarlySteps(n)
	}
	return n
}

// name returns the engine's name for the network or volume that n provides.
func (l *resourceLowerer) name(n *node, written string, external bool) string {
	if external {
		l.found.note(Outside, n.at, "%s is external: it must exist, and is never removed", written)
		l.graph.awaitEarlySteps(n) // one of them may create it
		return written
	}
	own := Project + "_" + n.Name
	if written != "" && written != spec.ProjectSymbol+"_"+n.Name {
		l.found.note(Rewritten, n.at, "%s is named %s", written, own)
	}
	return own
}

// bindsDevice reports whether a volume's options make it a bind of its device, and if so a writable one.
func bindsDevice(options map[string]string) (binds, writable bool) {
	flags := strings.Split(options["o"], ",")
	return slices.Contains(flags, "bind") || slices.Contains(flags, "rbind"), !slices.Contains(flags, "ro")
}

// composeLabel begins the labels by which a compose program finds a project.
const composeLabel = "com.docker.compose."

// ownedLabels adds, to the user's, the labels of everything that the sandbox owns.
func ownedLabels(user types.Labels, kind, name string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, user)
	labels[Label], labels[composeLabel+"project"], labels[composeLabel+kind] = SandboxID, Project, name
	return labels
}

// containerLabels labels a replica of a service or, if replica is zero, a one-off container.
func containerLabels(service string, user types.Labels, replica int) map[string]string {
	labels := ownedLabels(user, "service", service)
	// Compose overlooks a container without a hash, whatever its value.
	labels[composeLabel+"config-hash"] = "cuebox"
	labels[composeLabel+"oneoff"] = "True"
	if replica > 0 {
		labels[composeLabel+"oneoff"], labels[composeLabel+"container-number"] = "False", strconv.Itoa(replica)
	}
	return labels
}
