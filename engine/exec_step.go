package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/plan"
)

// executeAsked runs a command that is no part of the plan.
func (s *sandbox) executeAsked(ctx context.Context, step plan.Step, exec Exec) (int, error) {
	step.Text, step.Shell = exec.Run.Script, exec.Run.Shell
	return s.execute(ctx, step, exec.Streams)
}
