package plan

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

const loopback = "127.0.0.1"

// resolvePorts decides which ports each started service publishes.
func (p *planner) resolvePorts() {
	for _, s := range p.stack.used {
		if !s.started || len(s.Ports) == 0 {
			continue
		}
		at := p.serviceKey(s, "ports")
		if why := p.unpublishable(s); why != "" {
			p.note(NoBearing, at, "nothing can be published: %s", why)
			continue
		}
		s.hostPorts = map[int]int{}
		// A range may hold thousands of ports.
		published, targets := map[runners.Port]bool{}, map[runners.Port]int{}
		for _, config := range s.Ports {
			port, ok := p.lowerPort(at, s, config)
			if !ok || published[port] {
				continue
			}
			outside := runners.Port{Host: port.Host, Protocol: port.Protocol}
			if other := targets[outside]; other != 0 && port.Host != 0 {
				p.refuse(at, fmt.Sprintf("the port %d of %s cannot lead to both %d and %d", port.Host, loopback, other, port.Container), "give one of them another")
			}
			published[port], targets[outside], s.ports = true, port.Container, append(s.ports, port)
		}
	}
}

// unpublishable says why no port of s can be published; it is empty if they can.
func (p *planner) unpublishable(s *service) string {
	switch mode := p.networkMode(s.ContainerSpec); mode {
	case "bridge":
		return ""
	case "":
		for name := range s.Networks {
			if !p.stack.project.Networks[name].Internal {
				return ""
			}
		}
		return s.Name + " is on internal networks only"
	default:
		return s.Name + " has network_mode " + mode
	}
}

// lowerPort also claims the host's side, if that is fixed.
func (p *planner) lowerPort(at place, s *service, config types.ServicePortConfig) (runners.Port, bool) {
	port := runners.Port{Container: int(config.Target), Protocol: cmp.Or(strings.ToLower(config.Protocol), "tcp"), HostIP: loopback}
	first, last, ok := portRange(cmp.Or(config.Published, "0"))
	if !ok || port.Container < 1 || port.Container > maxPort {
		p.refuse(at, fmt.Sprintf("%s:%d is not a pair of ports", config.Published, config.Target), "write numbers from 1 to 65535")
		return port, false
	}
	fixed := first != 0 && first == last
	if fixed && port.Protocol == "tcp" {
		s.hostPorts[first] = port.Container
	}
	written := shortSyntax(config)
	switch {
	case !fixed || p.stack.ephemeral:
		p.note(Rewritten, at, "%s is published on a free port of %s", written, loopback)
	case s.GetScale() > 1:
		p.refuse(at, fmt.Sprintf("%d replicas cannot share the host port %d", s.GetScale(), first), `leave the host port out, or set provision.compose.ports to "ephemeral"`)
	default:
		port.Host = first
		p.claimPort(at, s.Name, port.Host, port.Protocol)
		if config.HostIP != loopback {
			p.note(Rewritten, at, "%s is published on %s only", written, loopback)
		}
	}
	return port, true
}

// shortSyntax writes a port as in "[::1]:8080:80/udp".
func shortSyntax(config types.ServicePortConfig) string {
	text := fmt.Sprintf("%s:%d", config.Published, config.Target)
	if config.HostIP != "" {
		text = net.JoinHostPort(config.HostIP, text)
	}
	if config.Protocol != "" && config.Protocol != "tcp" {
		text += "/" + config.Protocol
	}
	return strings.TrimPrefix(text, ":")
}

// publishForProbe makes sure that the host can reach a TCP port of s.
func (p *planner) publishForProbe(s *service, port int) {
	if !slices.ContainsFunc(s.ports, func(have runners.Port) bool { return have.Container == port && have.Protocol == "tcp" }) {
		s.ports = append(s.ports, runners.Port{Container: port, Protocol: "tcp", HostIP: loopback})
		p.note(Rewritten, p.serviceKey(s, "ports"), "%d is published on a free port of %s, for an http probe", port, loopback)
	}
}

func (p *planner) claimPort(at place, owner string, port int, protocol string) {
	p.claim(at, Claim{Kind: ClaimPort, Value: fmt.Sprintf("%d/%s", port, protocol), Owner: owner})
}

func (p *planner) exposedPorts(s *service) []string {
	var exposed []string
	for _, entry := range s.Expose {
		ports, protocol, _ := strings.Cut(entry, "/")
		// Compose lets "8080:80" pass here, and takes the container's side.
		first, last, ok := portRange(ports[strings.LastIndex(ports, ":")+1:])
		if !ok {
			p.refuse(p.serviceKey(s, "expose"), fmt.Sprintf("%q is not a port", entry), "write one such as 5432, 53/udp or 8000-8010")
			continue
		}
		for port := first; port <= last; port++ {
			exposed = append(exposed, fmt.Sprintf("%d/%s", port, cmp.Or(strings.ToLower(protocol), "tcp")))
		}
	}
	slices.Sort(exposed)
	return slices.Compact(exposed)
}

const maxPort = 65535

// portRange reads "80" or "8000-8010".
func portRange(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	return first, last, errFirst == nil && errLast == nil && first <= last && last <= maxPort
}
