package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// errUnreachable skips a teardown step whose place was never provided.
var errUnreachable = errors.New("what it runs in is not there")

// step runs a step until it passes or its retries are spent.
func (r *round) step(ctx context.Context, op plan.Operation, out *output, outcome *event.Outcome) error {
	for {
		exit, err := r.attempt(ctx, op, out)
		outcome.ExitCode = nil
		if err == nil {
			if outcome.ExitCode = &exit; exit == 0 {
				return nil
			}
			err = &exitError{exit}
		} else if op.Stage == plan.Teardown && (errors.Is(err, runners.ErrNotRunning) || errors.Is(err, runners.ErrNotFound)) && (!passed(r) || r.current().Kept) {
			return errUnreachable
		} else if _, timedOut := errors.AsType[*timeoutError](err); !timedOut {
			return err
		}
		if outcome.Attempts > op.Step.Retries || ctx.Err() != nil {
			return err
		}
		outcome.Attempts++
		r.emit(event.OperationStarted{ID: op.ID, Attempt: outcome.Attempts})
	}
}

func (s *sandbox) attempt(ctx context.Context, op plan.Operation, out *output) (int, error) {
	if op.Stage == plan.Teardown && (s.current().Workspace == "" || s.workspace == nil && op.Step.Container == "") {
		return 0, errUnreachable
	}
	if op.Step.Timeout > 0 {
		var cancel context.CancelFunc
		field := fmt.Sprintf("%s.steps.%s.timeout", op.Stage, op.Name)
		ctx, cancel = context.WithTimeoutCause(ctx, op.Step.Timeout, &timeoutError{op.Step.Timeout, field})
		defer cancel()
	}
	exit, err := s.execute(ctx, *op.Step, runners.Streams{Stdout: out, Stderr: out})
	if ctx.Err() != nil {
		// Even a status of 0 means nothing now: a test may well exit so when it is killed.
		return 0, context.Cause(ctx)
	}
	return exit, err
}

// execute runs a command where step says, if the lists allow it, and kills its whole process tree if ctx ends.
func (s *sandbox) execute(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	if err := s.vet(ctx, step); err != nil {
		return 0, err
	}
	return withinQuota(ctx, s.plan.Limits.MaxOutput, streams, func(ctx context.Context, streams runners.Streams) (int, error) {
		return s.dispatch(ctx, step, streams)
	})
}

func (s *sandbox) dispatch(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	switch {
	case step.Warm != "":
		return s.executeWarm(ctx, step, streams)
	case step.OneOff != nil:
		return s.executeOnce(ctx, step, streams)
	case step.Container != "":
		return s.executeInContainer(ctx, step, streams)
	}
	command := s.hostCommand(step.Command)
	command.Streams = streams
	process, err := s.startOnHost(ctx, command, "")
	if err != nil {
		return 0, err
	}
	s.children.note(step.Command, process)
	exit, err := await(ctx, process)
	if err == nil {
		s.explainEnd(process, exit, streams)
	}
	return exit, err
}

// await waits for a process, and kills it if ctx ends first.
func await(ctx context.Context, process runners.Process) (int, error) {
	killed := make(chan error, 1)
	spared := context.AfterFunc(ctx, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		killed <- process.Kill(ctx)
	})
	exit, err := process.Wait()
	if !spared() {
		return 0, errors.Join(context.Cause(ctx), <-killed)
	}
	return exit, err
}

func (s *sandbox) hostCommand(command plan.Command) runners.Command {
	symbols := s.symbols(onHost)
	dir, workspace := symbols.expand(command.Dir), symbols[plan.WorkspaceDir]
	if info := s.stack.Host.Info(); info.Remote && !path.IsAbs(dir) {
		dir = path.Join(workspace, dir)
	} else if !info.Remote && !filepath.IsAbs(dir) {
		dir = filepath.Join(workspace, dir)
	}
	return runners.Command{Sandbox: s.id, Args: command.Args, Dir: dir, Env: s.hostEnv(command.Env, symbols)}
}

func (s *sandbox) executeInContainer(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	symbols := s.symbolsFor(s.definition(step.Container))
	exec := runners.Exec{Args: step.Args, Dir: symbols.expand(step.Dir), Env: s.stepEnv(step.Env, symbols), Streams: streams}
	if exec.Dir != "" && !path.IsAbs(exec.Dir) {
		// Engines take only absolute folders, and only the container knows its own.
		exec.Args, exec.Dir = append([]string{"sh", "-c", `cd -- "$0" && exec "$@"`, exec.Dir}, exec.Args...), ""
	}
	return s.stack.Engine.Exec(ctx, symbols.expand(step.Container), exec)
}

func (s *sandbox) executeOnce(ctx context.Context, step plan.Step, streams runners.Streams) (int, error) {
	create, err := s.prepareHeld(*step.OneOff)
	if err != nil {
		return 0, err
	}
	container, planned := &create.Container, step.OneOff.Container
	if len(step.Args) > 0 {
		// A step's own words are left for its shell to expand.
		container.Entrypoint, container.Command = planned.Entrypoint, planned.Command
	}
	container.Env = mergeEnv(container.Env, s.stepEnv(step.Env, s.symbolsFor(planned)))
	exit, err := s.stack.RunOnce(ctx, create, streams.Stdout)
	return exit, s.explainMounts(*container, err)
}

// definition returns the planned container of this symbolic name.
func (s *sandbox) definition(name string) runners.Container {
	for _, op := range s.plan.Operations {
		if op.Create != nil && op.Create.Container.Name == name {
			return op.Create.Container
		}
	}
	return runners.Container{}
}
