package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec"
)

// probeLowerer finds what probes look at, and adds the operations that wait for readiness.
type probeLowerer struct {
	profile  *spec.Profile
	stack    *stack
	graph    *graph
	ports    *portLowerer
	commands *commandLowerer
	found    *findings
	// byName holds the profile's probes, by the name of their ready operations.
	byName map[string]spec.Probe
}

// newProbeLowerer needs the ports resolved. A localhost probe that reaches its service through a dependant, such
// as a proxy, becomes a check of its own: as the service's probe it would keep that dependant from starting.
func newProbeLowerer(profile *spec.Profile, st *stack, g *graph, ports *portLowerer, commands *commandLowerer, found *findings) *probeLowerer {
	byName := map[string]spec.Probe{}
	for _, probe := range profile.Provision.Ready {
		to, ok := probe.Address()
		if own := st.services[probe.Name]; ok && to.Local && own != nil {
			if front := st.publisher(cmp.Or(to.Port, to.SchemePort), own); front != nil && slices.Contains(front.allDependencies(), own) {
				probe.Name += "@" + front.Name
			}
		}
		byName[probe.Name] = probe
	}
	return &probeLowerer{profile: profile, stack: st, graph: g, ports: ports, commands: commands, found: found, byName: byName}
}

// resolvedProbe is a probe with the operations that start what it looks at.
type resolvedProbe struct {
	probe *Probe
	needs []string
}

func (l *probeLowerer) place(probe spec.Probe) place {
	return profilePlace(l.profile, probe.Pos, "provision.ready."+probe.Name)
}

// resolve comes before the containers are lowered, because a probe may publish a port.
func (l *probeLowerer) resolve() map[string]resolvedProbe {
	resolved := map[string]resolvedProbe{}
	for _, name := range sortedKeys(l.byName) {
		probe := l.byName[name]
		at := l.place(probe)
		if l.stack.services[probe.Name] != nil && l.stack.runningContainer(at, probe.Name) == "" {
			continue
		}
		switch {
		case probe.HTTP != "" || probe.TCP != "":
			endpoint, needs := l.resolveEndpoint(probe)
			resolved[probe.Name] = resolvedProbe{&Probe{HTTP: probe.HTTP, Endpoint: endpoint}, needs}
		case probe.Run != nil:
			resolved[probe.Name] = l.resolveCommand(probe)
		case probe.Log != "":
			resolved[probe.Name] = resolvedProbe{probe: &Probe{Log: probe.Log}}
		}
	}
	return resolved
}

func (l *probeLowerer) resolveCommand(probe spec.Probe) resolvedProbe {
	at, service := l.place(probe), probeService(l.profile, probe)
	command := l.commands.lower(at, *probe.Run, service == "")
	if service == "" {
		return resolvedProbe{&Probe{Run: &command}, []string{workspaceID}}
	}
	return resolvedProbe{&Probe{Run: &command, RunIn: l.stack.runningContainer(at, service)}, []string{operationID(KindStart, service)}}
}

// resolveEndpoint finds what a probe's address leads to, and the operations that start it.
func (l *probeLowerer) resolveEndpoint(probe spec.Probe) (*Endpoint, []string) {
	at := l.place(probe)
	const fix = "name a service and its container port (web:80), a process by its name alone, or localhost and a port"
	t, ok := probe.Address()
	if !ok {
		l.found.refuse(at, fmt.Sprintf("%q is not an address that a probe can use", cmp.Or(probe.HTTP, probe.TCP)), fix)
		return nil, nil
	}
	if t.Local {
		return l.localEndpoint(at, probe.Name, t)
	}
	if process, ok := l.process(t.Host); ok {
		if t.Port != 0 && t.Port != process.Port {
			l.found.refuse(at, fmt.Sprintf("%d is not the port of the process %s", t.Port, t.Host), "leave the port out: the name alone leads to its $PORT")
		}
		return processEndpoint(t.Host)
	}
	if s := l.stack.serviceAt(t.Host); s != nil {
		return l.serviceEndpoint(at, s, t)
	}
	l.found.refuse(at, t.Host+" is neither a service nor a process", fix)
	return nil, nil
}

func processEndpoint(name string) (*Endpoint, []string) {
	return &Endpoint{Process: name}, []string{operationID(KindProcess, name)}
}

// localEndpoint resolves localhost to whatever declares the port, wherever it is really published.
func (l *probeLowerer) localEndpoint(at place, owner string, t spec.ProbeAddress) (*Endpoint, []string) {
	if _, ok := l.process(owner); ok && t.Port == 0 {
		return processEndpoint(owner)
	}
	port, own := cmp.Or(t.Port, t.SchemePort), l.stack.services[owner]
	if s := l.stack.publisher(port, own); s != nil {
		t.Port = s.hostPorts[port]
		return l.serviceEndpoint(at, s, t)
	}
	for _, process := range l.profile.Provision.Processes {
		if port != 0 && process.Port == port {
			return processEndpoint(process.Name)
		}
	}
	if own != nil {
		return l.serviceEndpoint(at, own, t)
	}
	return &Endpoint{Port: port}, nil
}

func (l *probeLowerer) serviceEndpoint(at place, s *service, t spec.ProbeAddress) (*Endpoint, []string) {
	port, needs := cmp.Or(t.Port, t.SchemePort), []string{operationID(KindStart, s.Name)}
	if port == 0 {
		l.found.refuse(at, "the address has no port", "add the container's, as in "+s.Name+":5432")
	}
	container, holder := l.stack.runningContainer(at, s.Name), l.stack.networkHolder(s)
	switch {
	case l.stack.networkMode(holder.ContainerSpec) == "host":
		l.ports.claim(at, s.Name, port, "tcp")
		return &Endpoint{Port: port}, needs
	case t.SchemePort == 0: // a tcp probe needs nothing published
		return &Endpoint{Container: container, Port: port}, needs
	}
	if why := l.ports.unpublishable(holder); why != "" {
		l.found.refuse(at, "an http probe comes from the host, which cannot reach it: "+why,
			fmt.Sprintf("use tcp: \"%s:%d\", or a run probe, which is made inside the service", s.Name, port))
		return nil, nil
	}
	l.ports.publishForProbe(holder, port)
	return &Endpoint{Container: holder.containerName(1), Port: port}, needs
}

func (l *probeLowerer) process(name string) (spec.Process, bool) {
	processes := l.profile.Provision.Processes
	if i := slices.IndexFunc(processes, func(process spec.Process) bool { return process.Name == name }); i >= 0 {
		return processes[i], true
	}
	return spec.Process{}, false
}

// ownerNames returns the services that are started, and the processes.
func (l *probeLowerer) ownerNames() []string {
	var names []string
	for _, s := range l.stack.used {
		if s.started {
			names = append(names, s.Name)
		}
	}
	for _, process := range l.profile.Provision.Processes {
		names = append(names, process.Name)
	}
	return names
}

// readinessNames returns everything that has a ready operation; some of it twice.
func (l *probeLowerer) readinessNames() []string {
	return append(l.ownerNames(), sortedKeys(l.byName)...)
}

func (l *probeLowerer) addReadiness(probes map[string]resolvedProbe) {
	add := func(name string, at place) *node {
		probe, probed := l.byName[name]
		if probed {
			at = l.place(probe)
		}
		ready := &Ready{Job: probe.Job, Probe: probes[name].probe, Timeout: probe.Timeout}
		n := l.graph.add(Operation{Stage: Provision, Kind: KindReady, Name: name, Cause: "the profile's probe", Ready: ready}, at)
		n.needs(reason{"its probe connects to it", "point the probe at the service or process that it is named after"}, probes[name].needs...)
		return n
	}
	for _, s := range l.stack.used {
		if s.started {
			l.awaitService(add(s.Name, s.at()), s)
		}
	}
	for _, process := range l.profile.Provision.Processes {
		started := l.graph.byID[operationID(KindProcess, process.Name)]
		n := add(process.Name, started.at)
		n.Ready.Process = process.Name
		n.uses(started.ID)
		if n.Ready.Probe == nil && !n.Ready.Job {
			n.Cause = "it has no probe, so running counts as ready"
		}
	}
	for _, name := range sortedKeys(l.byName) {
		if l.graph.byID[operationID(KindReady, name)] == nil {
			n := add(name, place{})
			l.graph.awaitEarlySteps(n)
			l.stack.awaitAll(n, reason{"a check of localhost comes last", "name the probe after a service or process"}, l.ownerNames())
		}
	}
}

func (l *probeLowerer) awaitService(n *node, s *service) {
	ready := n.Ready
	for replica := 1; replica <= s.GetScale(); replica++ {
		ready.Containers = append(ready.Containers, s.containerName(replica))
	}
	n.uses(l.stack.startIDs(s)...)
	ready.Optional = s.optional()
	completion, health := s.awaitedAs(types.ServiceConditionCompletedSuccessfully), s.awaitedAs(types.ServiceConditionHealthy)
	switch {
	case len(completion) > 0:
		ready.Job, n.Cause = true, "a job that must complete for "+strings.Join(completion, ", ")
		if ready.Probe != nil {
			l.found.refuse(n.at, s.Name+" is a job, since "+completion[0]+" waits for it to complete", "remove the probe, or write exit: 0")
		}
	case ready.Probe != nil || ready.Job:
	case len(health) > 0:
		ready.NeedsHealth, n.Cause = true, "it must be healthy for "+strings.Join(health, ", ")
		if healthDisabled(s.HealthCheck) && !ready.Optional {
			l.found.refuse(s.at("healthcheck"), "the health check is disabled, and "+health[0]+" waits for it to pass",
				"enable it, give "+s.Name+" a probe under provision.ready, or wait for service_started")
		}
	case healthDisabled(s.HealthCheck):
		n.Cause = "it has no probe or health check, so running counts as ready"
	case s.HealthCheck != nil:
		n.Cause = "its health check"
	default:
		n.Cause = "its image's health check; without one, running counts as ready"
	}
}
