package plan

import (
	"fmt"

	"github.com/compose-spec/compose-go/v2/types"
)

var dependsOn = reason{"it depends on it", "drop a depends_on"}

func (p *planner) addServices() {
	for _, s := range p.stack.all {
		if !s.started {
			continue
		}
		p.checkContainerName(s)
		for replica := 1; replica <= s.GetScale(); replica++ {
			p.addStart(s, replica, p.addCreate(s, replica))
		}
	}
}

func (p *planner) checkContainerName(s *service) {
	switch at := p.serviceKey(s, "container_name"); {
	case s.ContainerName == "":
	case p.stack.ephemeral:
		p.note(Rewritten, at, "%s is only a DNS alias; the container is %s", s.ContainerName, p.containerName(s, 1))
	case s.GetScale() > 1:
		p.refuse(at, fmt.Sprintf("%d replicas cannot share one name", s.GetScale()), "remove container_name")
	default:
		p.claim(at, Claim{Kind: ClaimName, Value: s.ContainerName, Owner: s.Name})
	}
}

func (p *planner) startIDs(s *service) []string {
	var ids []string
	for replica := 1; replica <= s.GetScale(); replica++ {
		ids = append(ids, operationID(KindStart, p.replicaName(s, replica)))
	}
	return ids
}

func (p *planner) addCreate(s *service, replica int) *node {
	n := p.graph.add(Operation{Stage: Provision, Kind: KindCreate, Name: p.replicaName(s, replica), Cause: s.cause}, p.serviceKey(s))
	image := p.serviceImage(n, s)
	create := p.lowerContainer(n, s, s.ContainerSpec)
	container := &create.Container
	container.Name, container.Image = p.containerName(s, replica), image
	container.Labels = containerLabels(s.Name, s.Labels, replica)
	container.TTY, container.OpenStdin = s.Tty, s.StdinOpen
	container.Restart, container.MaxRestarts = p.restartPolicy(s)
	container.Health = lowerHealth(s.HealthCheck)
	container.Networking.Ports, container.Networking.Expose = s.ports, p.exposedPorts(s)
	n.Create = &create
	n.needs(earlyStep, p.early...)
	return n
}

func (p *planner) addStart(s *service, replica int, create *node) {
	start := &Start{Service: s.Name, Container: create.Create.Container.Name, PostStart: lowerHooks(s.PostStart), PreStop: lowerHooks(s.PreStop)}
	n := p.graph.add(Operation{Stage: Provision, Kind: KindStart, Name: create.Name, Cause: s.cause, Start: start}, create.at)
	n.uses(create.ID)
	start.Before = p.preStartHooks(n, s, replica)
	if replica > 1 && len(start.Before) < len(s.PreStart) {
		n.needs(reason{text: "the first replica runs the hooks"}, operationID(KindStart, s.Name))
	}
	p.awaitDependencies(n, s)
}

// awaitDependencies makes n wait as depends_on says. A dependency that the profile probes is always awaited until it is ready.
func (p *planner) awaitDependencies(n *node, s *service) {
	dependencies := p.dependencies(s)
	for _, name := range sortedKeys(dependencies) {
		dependency, other := dependencies[name], p.stack.services[name]
		ids := []string{operationID(KindReady, name)}
		if _, probed := p.probes[name]; !probed && dependency.Condition == types.ServiceConditionStarted {
			ids = p.startIDs(other)
		}
		if dependency.Required {
			n.needs(dependsOn, ids...)
		} else {
			n.follows(dependsOn, ids...)
		}
	}
}
