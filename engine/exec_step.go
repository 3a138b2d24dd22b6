package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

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
	step.Args, step.OneOff, step.Warm = plan.Argv(exec.Run, nil), &shell, shell.Container.Name+"_warm"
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
