package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

func (p *planner) lowerNetworking(n *node, s *service, c types.ContainerSpec) runners.Networking {
	networking := runners.Networking{
		Mode:       p.namespace(n, p.serviceKey(s, "network_mode"), p.networkMode(c)),
		Hostname:   c.Hostname,
		Domainname: c.DomainName,
		ExtraHosts: extraHosts(c.ExtraHosts),
		DNS:        c.DNS,
		DNSSearch:  c.DNSSearch,
		DNSOptions: c.DNSOpts,
	}
	switch kind, _, _ := strings.Cut(networking.Mode, ":"); kind {
	case "":
		networking.Networks = p.attachments(n, s, c)
	case "none", "host", "bridge", "container":
	default:
		p.unsupported(p.serviceKey(s, "network_mode"), "a mode is none, host, bridge, service:NAME or container:NAME; join other networks under networks")
	}
	if networking.Mode != "" && c.MacAddress != "" {
		p.unsupported(p.serviceKey(s, "mac_address"), "an address is set on one of the project's networks, not with network_mode")
	}
	for _, link := range s.ExternalLinks {
		if name, alias, ok := strings.Cut(link, ":"); ok && alias != name {
			p.unsupported(p.serviceKey(s, "external_links"), "a container that is not the sandbox's cannot be given the alias "+alias)
		}
	}
	p.reachProcesses(&networking)
	return networking
}

// networkMode also knows the old way to ask for a mode: joining the engine's own network of that name.
func (p *planner) networkMode(c types.ContainerSpec) string {
	if c.NetworkMode == "default" {
		return "bridge"
	}
	if len(c.Networks) == 1 {
		return builtinNetwork(p.stack.project.Networks[c.NetworksByPriority()[0]])
	}
	return c.NetworkMode
}

func builtinNetwork(network types.NetworkConfig) string {
	if bool(network.External) && slices.Contains([]string{"host", "none", "bridge"}, network.Name) {
		return network.Name
	}
	return ""
}

func (p *planner) attachments(n *node, s *service, c types.ContainerSpec) []runners.Attachment {
	var attachments []runners.Attachment
	for i, name := range c.NetworksByPriority() {
		config := valueOf(c.Networks[name])
		attachment := runners.Attachment{
			Network: p.network(n, name), Aliases: p.aliases(s, config),
			IPv4: config.Ipv4Address, IPv6: config.Ipv6Address, MAC: config.MacAddress,
		}
		if i == 0 {
			attachment.MAC = cmp.Or(attachment.MAC, c.MacAddress)
		}
		attachments = append(attachments, attachment)
	}
	return attachments
}

// aliases returns the names of s on one network, those that others link to it by included.
func (p *planner) aliases(s *service, config types.ServiceNetworkConfig) []string {
	aliases := slices.Clone(config.Aliases)
	if config.UseServiceNameAlias == nil || *config.UseServiceNameAlias {
		aliases = append(aliases, s.Name)
	}
	if s.ContainerName != "" {
		aliases = append(aliases, s.ContainerName)
	}
	for _, dependant := range s.dependants {
		for _, link := range p.stack.services[dependant.name].Links {
			if alias, ok := strings.CutPrefix(link, s.Name+":"); ok {
				aliases = append(aliases, alias)
			}
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

// extraHosts sorts by name, and keeps the order of each name's addresses.
func extraHosts(hosts types.HostsList) []string {
	var entries []string
	for _, name := range sortedKeys(hosts) {
		for _, address := range hosts[name] {
			entries = append(entries, name+":"+address)
		}
	}
	return entries
}

// network returns the engine's name for a network of the project, and makes user wait for it.
func (p *planner) network(user *node, name string) string {
	n := p.graph.byID[operationID(KindNetwork, name)]
	if n == nil {
		n = p.addNetwork(name, user.Name)
	}
	user.uses(n.ID)
	return n.Network.Name
}

// bridgeNameOption names a network's interface on the host, which two sandboxes cannot share.
const bridgeNameOption = "com.docker.network.bridge.name"

func (p *planner) addNetwork(name, user string) *node {
	config := p.stack.project.Networks[name]
	n := p.graph.add(Operation{Stage: Provision, Kind: KindNetwork, Name: name, Cause: user + " joins it"}, p.stack.at("networks", name))
	p.reviewKeys("networks", name, config)
	network := &Network{External: bool(config.External)}
	n.Network, network.Name = network, p.resourceName(n, config.Name, network.External)
	if network.External {
		return n
	}
	network.Driver, network.Options = config.Driver, maps.Clone(config.DriverOpts)
	network.Labels = ownedLabels(config.Labels, "network", name)
	network.Internal, network.IPv6 = config.Internal, valueOf(config.EnableIPv6)
	network.Subnets = p.subnets(name, config.Ipam)
	if bridge, ok := network.Options[bridgeNameOption]; ok {
		delete(network.Options, bridgeNameOption)
		p.note(Rewritten, p.stack.at("networks", name, "driver_opts"), "the engine names the bridge, instead of %s", bridge)
	}
	if config.EnableIPv4 != nil && !*config.EnableIPv4 {
		p.unsupported(p.stack.at("networks", name, "enable_ipv4"), "a network always has IPv4")
	}
	return n
}

func (p *planner) subnets(network string, ipam types.IPAMConfig) []runners.Subnet {
	at := p.stack.at("networks", network, "ipam")
	if ipam.Driver != "" && ipam.Driver != "default" {
		p.unsupported(at, "addresses come from the engine's default driver, not from "+ipam.Driver)
	}
	var subnets []runners.Subnet
	for _, config := range ipam.Config {
		pool := valueOf(config)
		prefix, err := netip.ParsePrefix(pool.Subnet)
		if err != nil {
			p.refuse(at, fmt.Sprintf("%q is not a subnet", pool.Subnet), "write one such as 10.5.0.0/24")
			continue
		}
		subnet := runners.Subnet{CIDR: prefix.Masked().String(), Gateway: pool.Gateway, Range: pool.IPRange}
		p.claim(at, Claim{Kind: ClaimSubnet, Value: subnet.CIDR, Owner: network})
		subnets = append(subnets, subnet)
	}
	return subnets
}
