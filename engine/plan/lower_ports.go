package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

const loopback = "127.0.0.1"

// portLowerer decides which ports of services the host can reach, and at which of its addresses.
type portLowerer struct {
	stack  *stack
	claims *claims
	found  *findings
	// publishes is false under constraints.network: cuebox then relays to the ports, and takes none of the host's.
	publishes bool
	engine    runners.EngineInfo
	// hasProcesses is set if every container gets a name for host-gateway.
	hasProcesses bool
	// bound holds the uses of each fixed host port or range, whatever their addresses.
	bound map[hostPort][]*binding
}

type hostPort struct {
	runners.PortRange
	protocol string
}

// binding is one entry under a service's ports.
type binding struct {
	owner *service
	port  runners.Port
	// written is the entry as the file has it, and addressed is set if that names an address.
	written   string
	addressed bool
}

// resolve decides which ports each started service publishes.
func (l *portLowerer) resolve() {
	l.bound = map[hostPort][]*binding{}
	var bindings []*binding
	for _, s := range l.stack.used {
		if !s.started || len(s.Ports) == 0 {
			continue
		}
		if why := l.unpublishable(s); why != "" {
			l.found.note(NoBearing, s.at("ports"), "nothing can be published: %s", why)
			continue
		}
		s.hostPorts = map[int]int{}
		for _, config := range s.Ports {
			if b := l.lower(s, config); b != nil && l.reserve(b) {
				bindings = append(bindings, b)
			}
		}
	}
	viaGateway := l.hasProcesses || slices.ContainsFunc(l.stack.used, namesHostGateway)
	for _, b := range bindings {
		// Beside other entries for the same host port, one without an address keeps to 127.0.0.1.
		if !b.addressed && (len(l.bound[hostPortOf(b.port)]) == 1 || b.port.Among.First != 0) {
			b.port.AlsoIPv6, b.port.AlsoGateway = true, viaGateway
		}
		l.explain(b)
		b.owner.ports = append(b.owner.ports, b.port)
	}
	for _, s := range l.stack.used {
		s.ports = withLoopback(unique(s.ports))
	}
	l.warnOfGateway(bindings)
}

// warnOfGateway tells once that a name for host-gateway does not lead to the published ports.
func (l *portLowerer) warnOfGateway(bindings []*binding) {
	caller := slices.IndexFunc(l.stack.used, namesHostGateway)
	closed := slices.IndexFunc(bindings, func(b *binding) bool { return b.port.AlsoGateway && b.port.Host != 0 })
	if l.publishes && l.engine.NoGatewayPorts && !l.engine.Sharing.CarriesPorts && caller >= 0 && closed >= 0 {
		b := bindings[closed]
		l.found.warn(l.stack.used[caller].at("extra_hosts"), "on this engine host-gateway does not lead to a port that is published without an address",
			fmt.Sprintf("call it by its service's name, as in %s:%d; or open it to other machines too, as in 0.0.0.0:%s", b.owner.Name, b.port.Container, b.written))
	}
}

func namesHostGateway(s *service) bool {
	return slices.ContainsFunc(extraHosts(s.ExtraHosts), isHostGateway)
}

func isHostGateway(entry string) bool { return strings.HasSuffix(entry, ":host-gateway") }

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

// lower returns nil for an entry that is not valid.
func (l *portLowerer) lower(s *service, config types.ServicePortConfig) *binding {
	at := s.at("ports")
	port := runners.Port{Container: int(config.Target), Protocol: cmp.Or(strings.ToLower(config.Protocol), "tcp"), HostIP: loopback}
	first, last, ok := portRange(cmp.Or(config.Published, "0"))
	if !ok || port.Container < 1 || port.Container > maxPort {
		l.found.refuse(at, fmt.Sprintf("%s:%d is not a pair of ports", config.Published, config.Target), "write numbers from 1 to 65535")
		return nil
	}
	address, err := netip.ParseAddr(cmp.Or(strings.Trim(config.HostIP, "[]"), loopback))
	if err != nil {
		l.found.refuse(at, fmt.Sprintf("%q is not an IP address", config.HostIP), "write one such as 127.0.0.1 or ::1")
		return nil
	}
	address = address.Unmap()
	if first != 0 && first == last && port.Protocol == "tcp" && (s.hostPorts[first] == 0 || address.String() == loopback) {
		s.hostPorts[first] = port.Container
	}
	if l.stack.ephemeral {
		first, last = 0, 0
	} else {
		port.HostIP = address.String()
	}
	if first != 0 && s.GetScale() > last-first+1 {
		l.found.refuse(at, fmt.Sprintf("%d replicas cannot share the host port %s", s.GetScale(), config.Published),
			`leave the host port out, or set provision.compose.ports to "ephemeral"`)
	}
	if first == last {
		port.Host = first
	} else if first != 0 {
		port.Among = runners.PortRange{First: first, Last: last}
	}
	return &binding{owner: s, port: port, written: shortSyntax(config), addressed: config.HostIP != ""}
}

// hostPortOf is zero, but for the protocol, where the engine picks.
func hostPortOf(port runners.Port) hostPort {
	return hostPort{cmp.Or(port.Among, runners.PortRange{First: port.Host, Last: port.Host}), port.Protocol}
}

func (p hostPort) String() string {
	if p.First == p.Last {
		return fmt.Sprintf("%d/%s", p.First, p.protocol)
	}
	return fmt.Sprintf("%d-%d/%s", p.First, p.Last, p.protocol)
}

// reserve claims the host's side of b, if that is fixed. It reports false if an earlier entry has the same port and address.
func (l *portLowerer) reserve(b *binding) bool {
	key, at := hostPortOf(b.port), b.owner.at("ports")
	if key.First == 0 {
		return true
	}
	for _, other := range l.bound[key] {
		switch {
		case b.port.Host == 0 || !covers(other.port.HostIP, b.port.HostIP) && !covers(b.port.HostIP, other.port.HostIP):
			continue
		case other.owner != b.owner:
			l.found.refuse(at, fmt.Sprintf("%s and %s both ask for the port %s", other.owner.Name, b.owner.Name, key), "give one of them another")
		case other.port.Container != b.port.Container:
			l.found.refuse(at, fmt.Sprintf("the port %d of %s cannot lead to both %d and %d", key.First, b.port.HostIP, other.port.Container, b.port.Container),
				"give one of them another")
		case b.port.HostIP == other.port.HostIP:
			other.addressed = other.addressed && b.addressed
		case covers(b.port.HostIP, other.port.HostIP):
			*other = *b
		}
		return false
	}
	if len(l.bound[key]) == 0 {
		l.claims.add(at, Claim{Kind: ClaimPort, Value: key.String(), Owner: b.owner.Name})
	}
	l.bound[key] = append(l.bound[key], b)
	return true
}

// covers reports whether a port on the wide address answers on the narrow one.
func covers(wide, narrow string) bool {
	if strings.Contains(narrow, ":") {
		return wide == narrow || wide == "::"
	}
	return wide == narrow || wide == "0.0.0.0"
}

// explain tells where a port is published, unless that is just as it is written.
func (l *portLowerer) explain(b *binding) {
	s, port, address := b.owner, b.port, netip.MustParseAddr(b.port.HostIP)
	switch {
	case hostPortOf(port).First == 0:
		l.noteMove(s, "%s is published on a free port of %s", b.written, address)
	case b.addressed:
	case port.AlsoGateway && l.engine.NoGatewayPorts:
		l.noteMove(s, "%s is published on loopback only; on this engine host-gateway reaches it only as 0.0.0.0:%[1]s", b.written)
	case port.AlsoGateway:
		l.noteMove(s, "%s is published on loopback and for host-gateway only", b.written)
	default:
		l.noteMove(s, "%s is published on loopback only", b.written)
	}
	if !address.IsLoopback() {
		l.found.note(Outside, s.at("ports"), "%s is open to other machines", b.written)
	}
	if address.Is6() && l.engine.NoIPv6Proxy && (address.IsLoopback() || !l.hasIPv6(s)) {
		l.found.warn(s.at("ports"), fmt.Sprintf("this engine cannot publish %s over IPv6, and publishes it on %s", b.written, loopback),
			"set CUEBOX_CARRY=ports to have cuebox listen there, for TCP; or use a rootless engine")
	}
}

func (l *portLowerer) hasIPv6(s *service) bool {
	return slices.ContainsFunc(s.NetworksByPriority(), func(name string) bool { return valueOf(l.stack.project.Networks[name].EnableIPv6) })
}

// withLoopback adds a free port of 127.0.0.1 for each TCP port that is published only elsewhere. Probes and addresses lead there.
func withLoopback(ports []runners.Port) []runners.Port {
	local := map[int]bool{}
	for _, port := range ports {
		local[port.Container] = local[port.Container] || port.Protocol == "tcp" && covers(port.HostIP, loopback)
	}
	for _, port := range ports {
		if port.Protocol == "tcp" && !local[port.Container] {
			local[port.Container], ports = true, append(ports, runners.Port{Container: port.Container, Protocol: "tcp", HostIP: loopback})
		}
	}
	return ports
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
