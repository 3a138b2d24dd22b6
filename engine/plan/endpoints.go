package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec"
)

// target is the address in an http or tcp probe.
type target struct {
	host string
	// port is zero if none is written; fallback is then the URL scheme's, if any.
	port, fallback int
	http           bool
}

func parseTarget(probe spec.Probe) (t target, ok bool) {
	parsed, err := url.Parse(cmp.Or(probe.HTTP, "tcp://"+probe.TCP))
	if err != nil || parsed.Hostname() == "" {
		return t, false
	}
	t = target{host: parsed.Hostname(), http: probe.HTTP != ""}
	switch parsed.Scheme {
	case "http":
		t.fallback = 80
	case "https":
		t.fallback = 443
	}
	if parsed.Port() != "" {
		if t.port, err = strconv.Atoi(parsed.Port()); err != nil || t.port < 1 || t.port > maxPort {
			return t, false
		}
	}
	return t, t.http == (t.fallback != 0)
}

func (t target) local() bool {
	ip := net.ParseIP(t.host)
	return strings.EqualFold(t.host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

// resolveEndpoint finds what a probe's address leads to, and the operations that start it.
func (p *planner) resolveEndpoint(probe spec.Probe) (*Endpoint, []string) {
	at := p.probePlace(probe)
	const fix = "name a service and its container port (web:80), a process by its name alone, or localhost and a port"
	t, ok := parseTarget(probe)
	if !ok {
		p.refuse(at, fmt.Sprintf("%q is not an address that a probe can use", cmp.Or(probe.HTTP, probe.TCP)), fix)
		return nil, nil
	}
	if t.local() {
		return p.localEndpoint(at, probe.Name, t)
	}
	if process, ok := p.process(t.host); ok {
		if t.port != 0 && t.port != process.Port {
			p.refuse(at, fmt.Sprintf("%d is not the port of the process %s", t.port, t.host), "leave the port out: the name alone leads to its $PORT")
		}
		return processEndpoint(t.host)
	}
	if s := p.serviceAt(t.host); s != nil {
		return p.serviceEndpoint(at, s, t)
	}
	p.refuse(at, t.host+" is neither a service nor a process", fix)
	return nil, nil
}

func processEndpoint(name string) (*Endpoint, []string) {
	return &Endpoint{Process: name}, []string{operationID(KindProcess, name)}
}

// localEndpoint resolves localhost to whatever declares the port, wherever it is really published.
func (p *planner) localEndpoint(at place, owner string, t target) (*Endpoint, []string) {
	if _, ok := p.process(owner); ok && t.port == 0 {
		return processEndpoint(owner)
	}
	port, own := cmp.Or(t.port, t.fallback), p.stack.services[owner]
	if s := p.publisher(port, own); s != nil {
		t.port = s.hostPorts[port]
		return p.serviceEndpoint(at, s, t)
	}
	for _, process := range p.profile.Provision.Processes {
		if port != 0 && process.Port == port {
			return processEndpoint(process.Name)
		}
	}
	if own != nil {
		return p.serviceEndpoint(at, own, t)
	}
	return &Endpoint{Port: port}, nil
}

// publisher returns the service that declares a host port, if any. Among several, preferred wins.
func (p *planner) publisher(port int, preferred *service) *service {
	for _, s := range slices.Concat([]*service{preferred}, p.stack.used) {
		if s != nil && s.hostPorts[port] != 0 {
			return s
		}
	}
	return nil
}

// serviceAt returns the service that answers to a host name.
func (p *planner) serviceAt(host string) *service {
	if s := p.stack.services[host]; s != nil {
		return s
	}
	for _, s := range p.stack.used {
		for _, network := range s.Networks {
			if slices.Contains(p.aliases(s, valueOf(network)), host) {
				return s
			}
		}
	}
	return p.stack.byContainerName(host)
}

func (p *planner) serviceEndpoint(at place, s *service, t target) (*Endpoint, []string) {
	port, needs := cmp.Or(t.port, t.fallback), []string{operationID(KindStart, s.Name)}
	if port == 0 {
		p.refuse(at, "the address has no port", "add the container's, as in "+s.Name+":5432")
	}
	container, holder := p.runningContainer(at, s.Name), p.networkHolder(s)
	switch {
	case p.networkMode(holder.ContainerSpec) == "host":
		p.claimPort(at, s.Name, port, "tcp")
		return &Endpoint{Port: port}, needs
	case !t.http:
		return &Endpoint{Container: container, Port: port}, needs
	}
	if why := p.unpublishable(holder); why != "" {
		p.refuse(at, "an http probe comes from the host, which cannot reach it: "+why,
			fmt.Sprintf("use tcp: \"%s:%d\", or a run probe, which is made inside the service", s.Name, port))
		return nil, nil
	}
	p.publishForProbe(holder, port)
	return &Endpoint{Container: p.containerName(holder, 1), Port: port}, needs
}

// networkHolder returns the service whose network namespace s lives in.
func (p *planner) networkHolder(s *service) *service {
	for range p.stack.all { // bounds a cycle
		var next *service
		if name, ok := strings.CutPrefix(s.NetworkMode, types.ServicePrefix); ok {
			next = p.stack.services[name]
		} else if name, ok := strings.CutPrefix(s.NetworkMode, types.ContainerPrefix); ok {
			next = p.stack.byContainerName(name)
		}
		if next == nil {
			break
		}
		s = next
	}
	return s
}
