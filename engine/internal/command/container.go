package command

import (
	"context"
	"errors"
	"path"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/limits"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// guardsPaths reports whether the paths that an engine is given must be checked again. Another machine's cannot be.
func (x *Executor) guardsPaths() bool {
	return limits.GuardsPaths(x.session.Plan.Limits) && !x.session.Host().Remote
}

// CheckBinds refuses a planned container whose mounts now lead out of the allowed paths.
func (x *Executor) CheckBinds(planned runners.Container) error {
	if !x.guardsPaths() {
		return nil
	}
	return x.paths().CheckBinds(planned)
}

// CheckBuild does the same for the files of a planned build.
func (x *Executor) CheckBuild(planned plan.Build) error {
	if !x.guardsPaths() {
		return nil
	}
	return x.paths().CheckBuild(planned)
}

// Prepare expands a planned container, and holds it to the allowed paths.
func (x *Executor) Prepare(planned plan.Create) (stack.Container, error) {
	if err := x.CheckBinds(planned.Container); err != nil {
		return stack.Container{}, err
	}
	values := x.session.ContainerValues()
	create := symbol.Expand(planned, values)
	if x.guardsPaths() {
		create.Container.Mounts = x.paths().Mounts(create)
	}
	return stack.Container{Create: create, Workspace: x.session.Files.Top()}, nil
}

func (x *Executor) runInService(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	s := x.session
	values := s.ValuesInside(s.Plan.Container(step.Container))
	exec := runners.Exec{Args: step.Args, Dir: values.String(step.Dir), Env: s.StepEnv(step.Env, values), Streams: streams}
	if exec.Dir != "" && !path.IsAbs(exec.Dir) {
		// Engines take only absolute folders, and only the container knows its own.
		exec.Args, exec.Dir = append([]string{"sh", "-c", `cd -- "$0" && exec "$@"`, exec.Dir}, exec.Args...), ""
	}
	return s.Stack.Exec(ctx, s.Named(step.Container), exec)
}

func (x *Executor) runOneOff(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	s := x.session
	create, err := x.Prepare(*step.OneOff)
	if err != nil {
		return 0, err
	}
	container, planned := &create.Container, step.OneOff.Container
	rules.SetCommand(container, step.Args, step.Entrypoint) // A step's own words are left for its shell to expand.
	container.Env = environ.Merge(container.Env, s.StepEnv(step.Env, s.ValuesInside(planned)))
	return s.Stack.RunOnce(ctx, create, streams)
}

// runWarm runs a step in the container that it shares with others.
func (x *Executor) runWarm(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	s := x.session
	name, err := x.warm(ctx, step)
	if errors.Is(err, runners.ErrNoProgram) {
		return x.runWithoutShell(ctx, step, streams)
	} else if err != nil {
		return 0, err
	}
	exit, err := s.Stack.Exec(ctx, name, runners.Exec{
		Args: step.Args, Dir: s.ContainerValues().String(step.OneOff.Container.Dir), Streams: streams,
		Env: s.StepEnv(step.Env, s.ValuesInside(step.OneOff.Container)),
	})
	// If the step has reports, their reader does this.
	if (exit != 0 || err != nil) && len(step.Tests.Reports) == 0 {
		s.Stack.TryRemove(ctx, name) // what failed may have left anything behind
	}
	if exit == fault.Killed && s.Plan.Limits.Memory > 0 {
		tell(streams, "the command was killed, most likely for using more than %s (constraints.memory)", s.Plan.Limits.Memory)
	}
	return exit, err
}

// idleScript keeps a container running. While the shell waits it reaps what commands leave behind, and
// it outlives a command that kills every sleep.
const idleScript = `while :; do sleep 86400 || [ $? -gt 128 ] || read -r _ || exit; done`

// warm makes sure that the container which step.Warm names is waiting for commands, and returns its real name.
func (x *Executor) warm(ctx context.Context, step plan.Step) (string, error) {
	planned := *step.OneOff
	container := &planned.Container
	container.Name, container.Dir, container.OpenStdin = step.Warm, "/", true
	container.Entrypoint, container.Command = []string{"/bin/sh", "-c", idleScript}, []string{}
	idle, err := x.Prepare(planned)
	if err != nil {
		return "", err
	}
	return idle.Container.Name, x.session.Stack.Warm(ctx, idle)
}

// runBeside runs a command that takes input in a container like a step's own.
func (x *Executor) runBeside(ctx context.Context, like plan.Create, args []string, streams runners.Streams) (int, error) {
	name, err := x.warm(ctx, plan.Step{OneOff: &like, Warm: like.Container.Name + "_parser"})
	if err != nil {
		return 0, err
	}
	defer x.session.Stack.TryRemove(ctx, name)
	return x.session.Stack.Exec(ctx, name, runners.Exec{Args: args, Streams: streams})
}

// runWithoutShell is for an image that cannot be kept running. Each step gets a container of its own, which takes no input.
func (x *Executor) runWithoutShell(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	image := x.session.Named(step.OneOff.Container.Image)
	if streams.Terminal != nil {
		return 0, fault.Newf("the image %s has no /bin/sh, so a command in it cannot have a terminal", image).
			Fixf("Run it without one, or use an image that has a shell.")
	}
	if streams.Stdin != nil {
		tell(streams, "cuebox: the image %s has no /bin/sh, so the command gets no input", image)
	}
	return x.runOneOff(ctx, step, streams)
}
