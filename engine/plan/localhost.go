package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// LocalPort is a port of the private localhost that each command on the host has under network "services".
type LocalPort struct {
	Port int `json:"port"`
	// Owner is the service or process that answers.
	Owner string   `json:"owner"`
	To    Endpoint `json:"to"`
}

// firstPrivatePort begins the ports of what declares none. It lies below those that systems hand out.
const firstPrivatePort = 30000

// isolateNetwork takes every way out of the stack, and every published port, away.
func (p *planner) isolateNetwork(request Request) {
	p.listLocalPorts()
	for _, n := range p.nodes() {
		switch {
		case n.Network != nil:
			p.isolateBridge(n)
		case n.Build != nil:
			n.Build.Network = "none"
		case n.Process != nil && (request.Keep || request.ProvisionOnly || p.plan.Cleanup != "always"):
			p.refuse(n.at, "under constraints.network a process is connected only while cuebox runs, so the sandbox cannot be kept", "make it a Compose service")
		case n.Ready != nil && n.Ready.Probe != nil && n.Ready.Probe.Endpoint != nil:
			if to := n.Ready.Probe.Endpoint; to.Container == "" && to.Process == "" {
				p.refuse(n.at, fmt.Sprintf("nothing in the sandbox has port %d, and constraints.network forbids the host's", to.Port), "name a service or a process")
			}
		}
		for _, create := range n.Creates() {
			p.isolateContainer(n, create)
		}
		p.checkReach(n)
	}
	p.plan.Claims = slices.DeleteFunc(p.plan.Claims, func(claim Claim) bool { return claim.Kind == ClaimPort })
	p.plan.Notes = slices.DeleteFunc(p.plan.Notes, func(note Note) bool { return note.Kind == Rewritten && strings.HasSuffix(note.Subject, ".ports") })
}

// listLocalPorts keeps the declared ports, whichever sandboxes run beside this one, and numbers the rest.
func (p *planner) listLocalPorts() {
	taken := map[int]LocalPort{}
	take := func(at place, local LocalPort) int {
		if local.Port == 0 {
			local.Port = firstPrivatePort
			for taken[local.Port].Port != 0 {
				local.Port++
			}
		} else if other := taken[local.Port].Owner; other != "" && other != local.Owner {
			p.refuse(at, fmt.Sprintf("%s and %s both ask for the port %d/tcp", other, local.Owner, local.Port), "give one of them another")
		}
		taken[local.Port] = local
		return local.Port
	}
	for _, s := range p.stack.used {
		for _, port := range slices.Sorted(maps.Keys(s.hostPorts)) {
			take(p.serviceKey(s, "ports"), LocalPort{port, s.Name, Endpoint{Container: p.containerName(s, 1), Port: s.hostPorts[port]}})
		}
	}
	for _, fixed := range []bool{true, false} {
		for _, n := range p.graph.nodes {
			if n.Process != nil && (n.Process.Port != 0) == fixed {
				n.Process.Port = take(n.at, LocalPort{n.Process.Port, n.Name, Endpoint{Process: n.Name}})
			}
		}
	}
	for _, address := range p.plan.Addresses {
		to := Endpoint{Container: address.Container, Port: address.Port}
		if to.Container != "" && !slices.ContainsFunc(slices.Collect(maps.Values(taken)), func(local LocalPort) bool { return local.To == to }) {
			take(place{}, LocalPort{Owner: address.Owner, To: to})
		}
	}
	if p.plan.Limits.Network == "services" {
		p.plan.Localhost = slices.SortedFunc(maps.Values(taken), func(a, b LocalPort) int { return a.Port - b.Port })
	}
}

func (p *planner) isolateBridge(n *node) {
	switch network := n.Network; {
	case network.External:
		p.forbid(n.at, "an external network")
	case network.Driver != "" && network.Driver != "bridge":
		p.forbid(p.stack.at("networks", n.Name, "driver"), "the driver "+network.Driver)
	case len(network.Options) > 0:
		p.forbid(p.stack.at("networks", n.Name, "driver_opts"), "an option of the network's driver")
	}
	n.Network.Internal, n.Network.NoGateway = true, true
}

func (p *planner) isolateContainer(n *node, create *Create) {
	networking := &create.Container.Networking
	networking.Ports = nil
	networking.ExtraHosts = slices.DeleteFunc(networking.ExtraHosts, func(entry string) bool { return strings.HasSuffix(entry, ":host-gateway") })
	switch {
	case strings.HasPrefix(networking.Mode, "container:"):
	case p.plan.Limits.Network == "none", networking.Mode == "bridge" && create.Service == "":
		*networking = runners.Networking{Mode: "none", Hostname: networking.Hostname}
	case networking.Mode == "bridge":
		p.forbid(p.stack.at("services", create.Service, "network_mode"), "the engine's own bridge")
	}
	if len(networking.DNS) > 0 {
		p.forbid(n.at, "a name server of its own")
	}
}

// checkReach refuses the use of an address that the network leaves no way to.
func (p *planner) checkReach(n *node) {
	inContainer := len(n.Creates()) > 0 || n.Step != nil && n.Step.Container != ""
	for _, variable := range slices.Concat(n.addressesInModel(), p.addressesInCommand(n.Command())) {
		i := slices.IndexFunc(p.plan.Addresses, func(address Address) bool { return address.Variable == variable })
		switch {
		case i < 0 || p.plan.Addresses[i].Owner == n.Name && n.Process != nil:
		case p.plan.Limits.Network == "none":
			p.refuse(n.at, variable+` cannot be reached under network: "none"`, `write network: "services"`)
		case inContainer && p.plan.Addresses[i].Container == "":
			p.refuse(n.at, variable+" is a process on the host, which constraints.network keeps containers from", "make the process a Compose service")
		}
	}
}
