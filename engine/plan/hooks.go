package plan

import (
	"cmp"
	"fmt"

	"github.com/compose-spec/compose-go/v2/types"
)

// preStartHooks lowers the containers that run to their end before a replica starts.
func (p *planner) preStartHooks(start *node, s *service, replica int) []Create {
	var hooks []Create
	for i, hook := range s.PreStart {
		if replica > 1 && !hook.PerReplica {
			continue
		}
		create := p.lowerContainer(start, s, hook.ContainerSpec)
		container := &create.Container
		container.Name = oneOffName("hook", fmt.Sprintf("%s_%d_%d", s.Name, replica, i+1))
		container.Labels = containerLabels(s.Name, hook.Labels, 0)
		container.VolumesFrom = append(container.VolumesFrom, p.containerName(s, replica))
		if cmp.Or(hook.Image, s.Image) == s.Image {
			container.Image = p.serviceImage(start, s)
		} else {
			container.Image = p.namedImage(start, s, hook.ContainerSpec)
		}
		detach(container, false)
		hooks = append(hooks, create)
	}
	return hooks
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
