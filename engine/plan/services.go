package plan

import (
	"fmt"
	"maps"
	"strconv"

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

func (p *planner) containerName(s *service, replica int) string {
	if s.ContainerName != "" && !p.stack.ephemeral {
		return s.ContainerName
	}
	return fmt.Sprintf("%s-%s-%d", Project, s.Name, replica)
}

// replicaName names the operations of a replica.
func (p *planner) replicaName(s *service, replica int) string {
	if replica == 1 {
		return s.Name
	}
	if name := fmt.Sprintf("%s-%d", s.Name, replica); p.stack.services[name] == nil {
		return name
	}
	return fmt.Sprintf("%s#%d", s.Name, replica)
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
