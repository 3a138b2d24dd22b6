package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec"
)

// resolvedProbe is a probe with the operations that start what it looks at.
type resolvedProbe struct {
	probe *Probe
	needs []string
}

func (p *planner) probePlace(probe spec.Probe) place {
	return p.place(probe.Pos, "provision.ready."+probe.Name)
}

// probeService returns the service that a probe's command runs in; it is empty for the host.
func probeService(profile *spec.Profile, probe spec.Probe) string {
	if compose := profile.Provision.Compose; compose != nil && probe.Service == "" {
		if _, ok := compose.Project.Services[probe.Name]; ok {
			return probe.Name
		}
	}
	return probe.Service
}

// detachProbes makes a check of its own of each localhost probe that reaches its service through
// a dependant, such as a proxy. As the service's probe it would keep that dependant from starting.
func (p *planner) detachProbes() {
	for _, probe := range p.profile.Provision.Ready {
		t, ok := parseTarget(probe)
		own := p.stack.services[probe.Name]
		if !ok || !t.local() || own == nil {
			continue
		}
		if front := p.publisher(cmp.Or(t.port, t.fallback), own); front != nil && slices.Contains(p.allDependencies(front), own) {
			delete(p.probes, probe.Name)
			probe.Name += "@" + front.Name
			p.probes[probe.Name] = probe
		}
	}
}

// resolveProbes comes before the containers are lowered, because a probe may publish a port.
func (p *planner) resolveProbes() map[string]resolvedProbe {
	resolved := map[string]resolvedProbe{}
	for _, name := range sortedKeys(p.probes) {
		probe := p.probes[name]
		at := p.probePlace(probe)
		if p.stack.services[probe.Name] != nil && p.runningContainer(at, probe.Name) == "" {
			continue
		}
		switch {
		case probe.HTTP != "" || probe.TCP != "":
			endpoint, needs := p.resolveEndpoint(probe)
			resolved[probe.Name] = resolvedProbe{&Probe{HTTP: probe.HTTP, Endpoint: endpoint}, needs}
		case probe.Run != nil:
			resolved[probe.Name] = p.resolveCommand(probe)
		case probe.Log != "":
			resolved[probe.Name] = resolvedProbe{probe: &Probe{Log: probe.Log}}
		}
	}
	return resolved
}

func (p *planner) resolveCommand(probe spec.Probe) resolvedProbe {
	at, service := p.probePlace(probe), probeService(p.profile, probe)
	command := p.command(at, *probe.Run, service == "")
	if service == "" {
		return resolvedProbe{&Probe{Run: &command}, []string{workspaceID}}
	}
	return resolvedProbe{&Probe{Run: &command, RunIn: p.runningContainer(at, service)}, []string{operationID(KindStart, service)}}
}

// ownerNames returns the services that are started, and the processes.
func (p *planner) ownerNames() []string {
	var names []string
	for _, s := range p.stack.used {
		if s.started {
			names = append(names, s.Name)
		}
	}
	for _, process := range p.profile.Provision.Processes {
		names = append(names, process.Name)
	}
	return names
}

// readinessNames returns everything that has a ready operation; some of it twice.
func (p *planner) readinessNames() []string {
	return append(p.ownerNames(), sortedKeys(p.probes)...)
}

// awaitAll makes n wait until all that are named are ready, or have failed where that is allowed.
func (p *planner) awaitAll(n *node, why reason, names []string) {
	for _, name := range names {
		if s := p.stack.services[name]; s != nil && s.optional() {
			n.follows(why, operationID(KindReady, name))
		} else {
			n.needs(why, operationID(KindReady, name))
		}
	}
}

func (p *planner) addReadiness(probes map[string]resolvedProbe) {
	add := func(name string, at place) *node {
		probe, probed := p.probes[name]
		if probed {
			at = p.probePlace(probe)
		}
		ready := &Ready{Job: probe.Job, Probe: probes[name].probe, Timeout: probe.Timeout}
		n := p.graph.add(Operation{Stage: Provision, Kind: KindReady, Name: name, Cause: "the profile's probe", Ready: ready}, at)
		n.needs(reason{"its probe looks there", "let the probe look at what it is named after"}, probes[name].needs...)
		return n
	}
	for _, s := range p.stack.used {
		if s.started {
			p.awaitService(add(s.Name, p.serviceKey(s)), s)
		}
	}
	for _, process := range p.profile.Provision.Processes {
		started := p.graph.byID[operationID(KindProcess, process.Name)]
		n := add(process.Name, started.at)
		n.Ready.Process = process.Name
		n.uses(started.ID)
		if n.Ready.Probe == nil && !n.Ready.Job {
			n.Cause = "it has no probe, so running counts as ready"
		}
	}
	for _, name := range sortedKeys(p.probes) {
		if p.graph.byID[operationID(KindReady, name)] == nil {
			n := add(name, place{})
			n.needs(earlyStep, p.early...)
			p.awaitAll(n, reason{"a check of localhost comes last", "name the probe after a service or process"}, p.ownerNames())
		}
	}
}

func (p *planner) awaitService(n *node, s *service) {
	ready := n.Ready
	for replica := 1; replica <= s.GetScale(); replica++ {
		ready.Containers = append(ready.Containers, p.containerName(s, replica))
	}
	n.uses(p.startIDs(s)...)
	ready.Optional = s.optional()
	completion, health := s.awaitedAs(types.ServiceConditionCompletedSuccessfully), s.awaitedAs(types.ServiceConditionHealthy)
	switch {
	case len(completion) > 0:
		ready.Job, n.Cause = true, "a job that must complete for "+strings.Join(completion, ", ")
		if ready.Probe != nil {
			p.refuse(n.at, s.Name+" is a job, since "+completion[0]+" waits for it to complete", "remove the probe, or write exit: 0")
		}
	case ready.Probe != nil || ready.Job:
	case len(health) > 0:
		ready.NeedsHealth, n.Cause = true, "it must be healthy for "+strings.Join(health, ", ")
		if healthDisabled(s.HealthCheck) && !ready.Optional {
			p.refuse(p.serviceKey(s, "healthcheck"), "the health check is disabled, and "+health[0]+" waits for it to pass",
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
