package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// ContainerWorkspace is where a step with an image finds the workspace.
const ContainerWorkspace = "/workspace"

// runInImage gives a step a container of its own, with the workspace and on the stack's networks.
func (p *planner) runInImage(n *node, image string) {
	step := n.Step
	container := runners.Container{
		Name:   oneOffName("step", n.Name),
		Image:  p.stepImage(n, image),
		Labels: map[string]string{Label: SandboxID},
		Dir:    strings.Replace(step.Dir, WorkspaceDir, ContainerWorkspace, 1),
		Mounts: []runners.Mount{{Type: runners.MountBind, Source: WorkspaceDir, Target: ContainerWorkspace, Relabel: p.relabels(WorkspaceDir)}},
	}
	if !path.IsAbs(container.Dir) {
		container.Dir = path.Join(ContainerWorkspace, container.Dir)
	}
	overrideCommand(&container, step.Args)
	for _, name := range p.stackNetworks() {
		container.Networking.Networks = append(container.Networking.Networks, runners.Attachment{Network: p.network(n, name)})
	}
	if len(container.Networking.Networks) == 0 {
		container.Networking.Mode = "bridge"
	}
	p.reachProcesses(&container.Networking)
	n.uses(workspaceID)
	step.OneOff = &Create{Container: container}
}

// stackNetworks returns the networks that services join, those with a way out first.
func (p *planner) stackNetworks() []string {
	var open, internal []string
	for _, name := range sortedKeys(p.stack.project.Networks) {
		network := p.stack.project.Networks[name]
		joined := slices.ContainsFunc(p.stack.used, func(s *service) bool { _, ok := s.Networks[name]; return ok })
		switch {
		case !joined || builtinNetwork(network) != "":
		case network.Internal:
			internal = append(internal, name)
		default:
			open = append(open, name)
		}
	}
	return append(open, internal...)
}

// runFresh gives a step a new container of a service.
func (p *planner) runFresh(n *node, name string) {
	s, step := p.stack.services[name], n.Step
	create := p.lowerContainer(n, s, s.ContainerSpec)
	container := &create.Container
	container.Name, container.Image = oneOffName("step", n.Name), p.serviceImage(n, s)
	container.Labels = containerLabels(s.Name, s.Labels, 0)
	detach(container, !s.started)
	overrideCommand(container, step.Args)
	switch {
	case step.Dir == "":
	case path.IsAbs(step.Dir):
		container.Dir = step.Dir
	case container.Dir != "":
		container.Dir = path.Join(container.Dir, step.Dir)
	default:
		p.refuse(n.at, fmt.Sprintf("dir %q is relative, and %s has no working_dir to start from", step.Dir, name), "write an absolute path")
	}
	if len(s.PreStart)+len(s.PostStart)+len(s.PreStop) > 0 {
		p.warn(n.at, "the lifecycle hooks of "+name+" do not run for a fresh container", "make what the step needs of them part of its script")
	}
	n.needs(earlyStep, p.early...)
	p.awaitDependencies(n, s)
	step.OneOff = &create
}

// overrideCommand replaces the entrypoint too: one that ignores its arguments would pass a step that never ran.
func overrideCommand(container *runners.Container, args []string) {
	if len(args) > 0 {
		container.Entrypoint, container.Command = args, []string{}
	}
}

// detach keeps a one-off container from answering for its service.
func detach(container *runners.Container, keepAddresses bool) {
	for i, attachment := range container.Networking.Networks {
		if attachment.Aliases = nil; !keepAddresses {
			attachment = runners.Attachment{Network: attachment.Network}
		}
		container.Networking.Networks[i] = attachment
	}
}

// addShell plans the container in which a command runs that is given to a kept sandbox.
func (p *planner) addShell() {
	if p.profile.Image == "" || !movesSteps(p.profile, p.traits) {
		return
	}
	// It is no operation, but its image and networks must be provided.
	n := &node{Operation: Operation{Kind: KindStep, Name: "exec", Step: &Step{}}, at: p.place(p.profile.Pos, "image")}
	p.runInImage(n, p.profile.Image)
	p.plan.Shell = n.Step.OneOff
	p.shell = n
}

// nodes returns those of the graph, and the one that stands for the shell.
func (p *planner) nodes() []*node {
	if p.shell == nil {
		return p.graph.nodes
	}
	return append(slices.Clip(p.graph.nodes), p.shell)
}

// shareContainers lets the steps of one image take turns in one container. Steps that may run side
// by side keep their own, so that each has its limits to itself.
func (p *planner) shareContainers() {
	parallel := map[Stage]bool{Provision: p.profile.Provision.Parallel, Validate: p.profile.Validate.Parallel, Teardown: p.profile.Teardown.Parallel}
	byImage := map[string][]*Step{}
	for _, n := range p.graph.nodes {
		if step := n.Step; step != nil && step.OneOff != nil && step.OneOff.Service == "" && !parallel[n.Stage] {
			byImage[step.OneOff.Container.Image] = append(byImage[step.OneOff.Container.Image], step)
		}
	}
	for image, steps := range byImage {
		for _, step := range steps {
			if len(steps) > 1 {
				step.Warm = oneOffName("image", strings.ReplaceAll(image, SandboxID, ""))
			}
		}
	}
}
