package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

// serviceLowerer adds the operations that create and start the services' replicas.
type serviceLowerer struct {
	stack      *stack
	graph      *graph
	claims     *claims
	ports      *portLowerer
	images     *imageLowerer
	containers *containerLowerer
	probes     *probeLowerer
	found      *findings
}

func (l *serviceLowerer) addAll() {
	for _, s := range l.stack.all {
		if !s.started {
			continue
		}
		l.checkContainerName(s)
		for replica := 1; replica <= s.GetScale(); replica++ {
			l.addStart(s, replica, l.addCreate(s, replica))
		}
	}
}

func (l *serviceLowerer) checkContainerName(s *service) {
	switch at := s.at("container_name"); {
	case s.ContainerName == "":
	case l.stack.ephemeral:
		l.found.note(Rewritten, at, "%s is only a DNS alias; the container is %s", s.ContainerName, s.containerName(1))
	case s.GetScale() > 1:
		l.found.refuse(at, fmt.Sprintf("%d replicas cannot share one name", s.GetScale()), "remove container_name")
	default:
		l.claims.add(at, Claim{Kind: ClaimName, Value: s.ContainerName, Owner: s.Name})
	}
}

func (l *serviceLowerer) addCreate(s *service, replica int) *node {
	n := l.graph.add(Operation{Stage: Provision, Kind: KindCreate, Name: l.stack.replicaName(s, replica), Cause: s.use.Cause}, s.at())
	image := l.images.ofService(n, s)
	create := l.containers.lower(n, s, s.ContainerSpec)
	container := &create.Container
	container.Name, container.Image = s.containerName(replica), image
	container.Labels = containerLabels(s.Name, s.Labels, replica)
	container.TTY, container.OpenStdin = s.Tty, s.StdinOpen
	container.Restart, container.MaxRestarts = l.restartPolicy(s)
	container.Health = lowerHealth(s.HealthCheck)
	container.Networking.Ports, container.Networking.Expose = l.ports.published(s), l.ports.exposed(s)
	n.Create = &create
	l.graph.awaitEarlySteps(n)
	return n
}

func (l *serviceLowerer) addStart(s *service, replica int, create *node) {
	start := &Start{Service: s.Name, Container: create.Create.Container.Name, PostStart: lowerHooks(s.PostStart), PreStop: lowerHooks(s.PreStop)}
	n := l.graph.add(Operation{Stage: Provision, Kind: KindStart, Name: create.Name, Cause: s.use.Cause, Start: start}, create.at)
	n.uses(create.ID)
	start.Before = l.preStartHooks(n, s, replica)
	if replica > 1 && len(start.Before) < len(s.PreStart) {
		n.needs(reason{text: "the first replica runs the hooks"}, operationID(KindStart, s.Name))
	}
	l.awaitDependencies(n, s)
}

// awaitDependencies makes n wait as depends_on says. A dependency that the profile probes is always awaited until it is ready.
func (l *serviceLowerer) awaitDependencies(n *node, s *service) {
	for _, d := range s.dependencies {
		ids := []string{operationID(KindReady, d.other.Name)}
		if _, probed := l.probes.byName[d.other.Name]; !probed && d.condition == types.ServiceConditionStarted {
			ids = l.stack.startIDs(d.other)
		}
		if d.required {
			n.needs(dependsOn, ids...)
		} else {
			n.follows(dependsOn, ids...)
		}
	}
}

// preStartHooks lowers the containers that run to their end before a replica starts.
func (l *serviceLowerer) preStartHooks(start *node, s *service, replica int) []Create {
	var hooks []Create
	for i, hook := range s.PreStart {
		if replica > 1 && !hook.PerReplica {
			continue
		}
		create := l.containers.lower(start, s, hook.ContainerSpec)
		container := &create.Container
		container.Name = oneOffName("hook", fmt.Sprintf("%s_%d_%d", s.Name, replica, i+1))
		container.Labels = containerLabels(s.Name, hook.Labels, 0)
		container.VolumesFrom = append(container.VolumesFrom, s.containerName(replica))
		if cmp.Or(hook.Image, s.Image) == s.Image {
			container.Image = l.images.ofService(start, s)
		} else {
			container.Image = l.images.named(start, s, hook.ContainerSpec)
		}
		detach(container)
		hooks = append(hooks, create)
	}
	return hooks
}

func (l *serviceLowerer) restartPolicy(s *service) (policy string, attempts int) {
	at := s.at("restart")
	policy, count, bounded := strings.Cut(s.Restart, ":")
	if bounded {
		var err error
		if attempts, err = strconv.Atoi(count); err != nil || attempts < 0 {
			policy = s.Restart
		}
	}
	if s.Deploy != nil && s.Deploy.RestartPolicy != nil {
		at = s.at("deploy.restart_policy")
		policy, attempts = s.Deploy.RestartPolicy.Condition, int(valueOf(s.Deploy.RestartPolicy.MaxAttempts))
	}
	switch policy {
	case "", "no", "none", "false":
	case "any", "always":
		return "always", 0
	case "unless-stopped":
		return policy, 0
	case "on-failure":
		return policy, attempts
	default:
		l.found.refuse(at, fmt.Sprintf("%q is not a restart policy", policy), `use "no", always, unless-stopped, on-failure or on-failure:N`)
	}
	return "", 0
}

func lowerHooks(hooks []types.ServiceHook) []Hook {
	var lowered []Hook
	for _, hook := range hooks {
		lowered = append(lowered, lowerHook(hook))
	}
	return lowered
}

func lowerHook(hook types.ServiceHook) Hook {
	return Hook{Args: hook.Command, Env: composeAssignments(hook.Environment), Dir: hook.WorkingDir, User: hook.User, Privileged: hook.Privileged}
}

func lowerHealth(check *types.HealthCheckConfig) *runners.Health {
	switch {
	case check == nil:
		return nil
	case healthDisabled(check):
		return &runners.Health{Test: []string{"NONE"}}
	}
	return &runners.Health{
		Test:          check.Test,
		Interval:      time.Duration(valueOf(check.Interval)),
		Timeout:       time.Duration(valueOf(check.Timeout)),
		StartPeriod:   time.Duration(valueOf(check.StartPeriod)),
		StartInterval: time.Duration(valueOf(check.StartInterval)),
		Retries:       int(valueOf(check.Retries)),
	}
}

func healthDisabled(check *types.HealthCheckConfig) bool {
	return check != nil && (check.Disable || len(check.Test) > 0 && check.Test[0] == "NONE")
}
