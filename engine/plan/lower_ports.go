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

// portLowerer decides which ports of services the host can reach.
type portLowerer struct {
	stack  *stack
	claims *claims
	found  *findings
	// publishes is false under constraints.network: cuebox then relays to the ports, and takes none of the host's.
	publishes bool
}

// resolve decides which ports each started service publishes.
func (l *portLowerer) resolve() {
	for _, s := range l.stack.used {
		if !s.started || len(s.Ports) == 0 {
			continue
		}
		at := s.at("ports")
		if why := l.unpublishable(s); why != "" {
			l.found.note(NoBearing, at, "nothing can be published: %s", why)
			continue
		}
		s.hostPorts = map[int]int{}
		// A range may hold thousands of ports.
		published, targets := map[runners.Port]bool{}, map[runners.Port]int{}
		for _, config := range s.Ports {
			port, ok := l.lower(at, s, config)
			if !ok || published[port] {
				continue
			}
			outside := runners.Port{Host: port.Host, Protocol: port.Protocol}
			if other := targets[outside]; other != 0 && port.Host != 0 {
				l.found.refuse(at, fmt.Sprintf("the port %d of %s cannot lead to both %d and %d", port.Host, loopback, other, port.Container), "give one of them another")
			}
			published[port], targets[outside], s.ports = true, port.Container, append(s.ports, port)
		}
	}
}

// unpublishable says why no port of s can be published; it is empty if they can.
func (l *portLowerer) unpublishable(s *service) string {
	switch mode := l.stack.networkMode(s.ContainerSpec); mode {
	case "bridge":
		return ""
	case "":
		for name := range s.Networks {
			if !l.stack.project.Networks[name].Internal {
				return ""
			}
		}
		return s.Name + " is on internal networks only"
	default:
		return s.Name + " has network_mode " + mode
	}
}

// lower also claims the host's side, if that is fixed.
func (l *portLowerer) lower(at place, s *service, config types.ServicePortConfig) (runners.Port, bool) {
	port := runners.Port{Container: int(config.Target), Protocol: cmp.Or(strings.ToLower(config.Protocol), "tcp"), HostIP: loopback}
	first, last, ok := portRange(cmp.Or(config.Published, "0"))
	if !ok || port.Container < 1 || port.Container > maxPort {
		l.found.refuse(at, fmt.Sprintf("%s:%d is not a pair of ports", config.Published, config.Target), "write numbers from 1 to 65535")
		return port, false
	}
	fixed := first != 0 && first == last
	if fixed && port.Protocol == "tcp" {
		s.hostPorts[first] = port.Container
	}
	written := shortSyntax(config)
	switch {
	case !fixed || l.stack.ephemeral:
		l.noteMove(s, "%s is published on a free port of %s", written, loopback)
	case s.GetScale() > 1:
		l.found.refuse(at, fmt.Sprintf("%d replicas cannot share the host port %d", s.GetScale(), first), `leave the host port out, or set provision.compose.ports to "ephemeral"`)
	default:
		port.Host = first
		l.claim(at, s.Name, port.Host, port.Protocol)
		if config.HostIP != loopback {
			l.noteMove(s, "%s is published on %s only", written, loopback)
		}
	}
	return port, true
}

// publishForProbe makes sure that the host can reach a TCP port of s.
func (l *portLowerer) publishForProbe(s *service, port int) {
	if !slices.ContainsFunc(s.ports, func(have runners.Port) bool { return have.Container == port && have.Protocol == "tcp" }) {
		s.ports = append(s.ports, runners.Port{Container: port, Protocol: "tcp", HostIP: loopback})
		l.noteMove(s, "%d is published on a free port of %s, for an http probe", port, loopback)
	}
}

// noteMove tells that a port is published elsewhere than it is written.
func (l *portLowerer) noteMove(s *service, format string, args ...any) {
	if l.publishes {
		l.found.note(Rewritten, s.at("ports"), format, args...)
	}
}

func (l *portLowerer) claim(at place, owner string, port int, protocol string) {
	if l.publishes {
		l.claims.add(at, Claim{Kind: ClaimPort, Value: fmt.Sprintf("%d/%s", port, protocol), Owner: owner})
	}
}

func (l *portLowerer) published(s *service) []runners.Port {
	if !l.publishes {
		return nil
	}
	return s.ports
}

func (l *portLowerer) exposed(s *service) []string {
	var exposed []string
	for _, entry := range s.Expose {
		ports, protocol, _ := strings.Cut(entry, "/")
		// Compose lets "8080:80" pass here, and takes the container's side.
		first, last, ok := portRange(ports[strings.LastIndex(ports, ":")+1:])
		if !ok {
			l.found.refuse(s.at("expose"), fmt.Sprintf("%q is not a port", entry), "write one such as 5432, 53/udp or 8000-8010")
			continue
		}
		for port := first; port <= last; port++ {
			exposed = append(exposed, fmt.Sprintf("%d/%s", port, cmp.Or(strings.ToLower(protocol), "tcp")))
		}
	}
	slices.Sort(exposed)
	return slices.Compact(exposed)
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
