package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Exec is a command to run in a sandbox that is up.
type Exec struct {
	Run spec.Run
	// Service is where to run it; empty means the sandbox's host, in the workspace.
	Service string
	runners.Streams
}

// Exec runs a command as a step would be run, and returns its exit status. Secrets
// are masked in its output, except on a terminal, where that would hold up the echo.
func (e *Engine) Exec(ctx context.Context, id string, exec Exec) (int, error) {
	s, err := e.enter(ctx, id, "run a command")
	if err != nil {
		return 0, err
	}
	defer s.close()
	if exec.Terminal == nil && len(s.unmasked) > 0 {
		return 0, s.unmasked
	}
	step := plan.Step{Command: plan.Command{Args: script.Argv(exec.Run, new(s.stack.Host.Info()))}}
	if exec.Service != "" {
		if step.Container, err = s.containerOf(exec.Service); err != nil {
			return 0, err
		}
		step.Args = script.Argv(exec.Run, nil)
	}
	if exec.Terminal == nil && len(s.secrets) > 0 {
		for _, stream := range []*io.Writer{&exec.Stdout, &exec.Stderr} {
			if *stream != nil {
				masked := s.mask.Writer(*stream)
				defer masked.Close()
				*stream = masked
			}
		}
	}
	exit, err := s.executeAsked(ctx, step, exec)
	if errors.Is(err, runners.ErrNotRunning) {
		return 0, fmt.Errorf("service %s is not running; `cuebox logs %s %[1]s` may tell why", exec.Service, s.id)
	}
	return exit, err
}

// enter opens a sandbox that is up, without owning it.
func (e *Engine) enter(ctx context.Context, id, move string) (*sandbox, error) {
	s, err := e.load(id)
	if err != nil {
		return nil, err
	}
	if err := s.record.Require(move, state.Ready, state.Active, state.Failed); err != nil {
		return nil, err
	}
	if hasLapsed(s.record) {
		return nil, fmt.Errorf("%w; `cuebox extend %s` gives it more time", &MoveError{ID: s.id, State: state.Expired, Move: move}, s.id)
	}
	if err := s.reconnect(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) containerOf(service string) (string, error) {
	for _, op := range s.plan.Operations {
		if op.Start != nil && op.Name == service {
			return op.Start.Container, nil
		}
	}
	return "", unknownService(s.id, service, serviceNames(s.plan))
}

func serviceNames(p *plan.Plan) (names []string) {
	for _, op := range p.Operations {
		if op.Start != nil {
			names = append(names, op.Name)
		}
	}
	return names
}

func unknownService(id, name string, known []string) error {
	problem := spec.Problem{Message: fmt.Sprintf("sandbox %s has no service %q", id, name)}
	if len(known) > 0 {
		problem.Fix = "It has: " + strings.Join(known, ", ") + "."
	}
	return spec.Problems{problem}
}

// executeAsked runs a command that is no part of the plan, under the same constraints as one that is.
func (s *sandbox) executeAsked(ctx context.Context, step plan.Step, exec Exec) (int, error) {
	if err := s.admit(ctx); err != nil {
		return 0, err
	}
	if step.Text = exec.Run.Script; step.Text != "" {
		step.Shell = exec.Run.Shell
	}
	if step.Container != "" || !s.movesCommands() {
		return s.execute(ctx, step, exec.Streams)
	}
	if s.plan.Shell == nil {
		return 0, spec.Problems{{
			Field:   "constraints",
			Message: fmt.Sprintf("sandbox %s runs no command on the host, and its profile has no image to run one in", s.id),
			Fix:     "name a service with --service",
		}}
	}
	// Only a container that runs already can be given input and a terminal.
	shell := *s.plan.Shell
	shell.Container.Name += "_" + strings.ToLower(rand.Text()[:8])
	step.Args, step.OneOff, step.Warm = script.Argv(exec.Run, nil), &shell, shell.Container.Name+"_warm"
	if len(step.Args) > 0 {
		shell.Container.Entrypoint, shell.Container.Command = step.Args, []string{}
	}
	defer s.discard(ctx, s.named(shell.Container.Name))
	defer s.discard(ctx, s.named(step.Warm))
	return s.execute(ctx, step, exec.Streams)
}

func (s *sandbox) movesCommands() bool {
	return s.plan.Limits.ForceDocker || s.plan.Limits.LeavesHost() && s.plan.Runner.Name != "wsl2"
}
