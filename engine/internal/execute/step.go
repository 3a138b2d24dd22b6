package execute

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// step runs a step until it passes or its retries are spent.
func (o *operator) step(ctx context.Context, op plan.Operation, out io.Writer, outcome *event.Outcome) error {
	for {
		exit, err := o.attempt(ctx, op, out)
		outcome.ExitCode = nil
		switch {
		case err == nil && exit == 0:
			outcome.ExitCode = &exit
			return nil
		case err == nil:
			outcome.ExitCode, err = &exit, &fault.ExitError{Status: exit}
		case op.Stage == plan.Teardown && o.mayBeGone(err):
			return errNoPlace
		case !fault.TimedOut(err):
			return err
		}
		if outcome.Attempts > op.Step.Retries || ctx.Err() != nil {
			return err
		}
		outcome.Attempts++
		o.session.Events.Emit(event.OperationStarted{ID: op.ID, Attempt: outcome.Attempts})
	}
}

// mayBeGone reports whether err is about a container that a failed run, or the time since a sandbox was kept, may have cost.
func (o *operator) mayBeGone(err error) bool {
	gone := errors.Is(err, runners.ErrNotRunning) || errors.Is(err, runners.ErrNotFound)
	return gone && (!o.report.passing() || o.session.Handle.Record().Kept)
}

func (o *operator) attempt(ctx context.Context, op plan.Operation, out io.Writer) (int, error) {
	files := o.session.Files
	if op.Stage == plan.Teardown && (!files.Pushed() || files.Local() == nil && op.Step.Container == "") {
		return 0, errNoPlace
	}
	if op.Step.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = fault.WithTimeout(ctx, op.Step.Timeout, fmt.Sprintf("%s.steps.%s.timeout", op.Stage, op.Name))
		defer cancel()
	}
	exit, err := o.commands.Run(ctx, *op.Step, runners.Streams{Stdout: out, Stderr: out})
	if ctx.Err() != nil {
		// Even a status of 0 means nothing now: a test may well exit so when it is killed.
		return 0, context.Cause(ctx)
	}
	return exit, err
}
