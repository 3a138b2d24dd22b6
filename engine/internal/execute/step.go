package execute

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// step runs a step until it passes or its retries are spent.
func (o *operator) step(ctx context.Context, op plan.Operation, out io.Writer, outcome *event.Outcome) error {
	arguments := op.Step.Arguments
	if len(arguments) == 0 && len(op.Step.Tests.Files) > 0 {
		files, err := suite.Files(o.session.Files.Local().Dir(), op)
		if err != nil {
			return err
		}
		arguments = suite.Arguments(files, op.Step.Tests.Base)
	}
	for {
		exit, err := o.attempt(ctx, op, arguments, out)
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

// mayBeGone reports whether err says that a container is gone, which is no surprise after a failure or in a kept sandbox.
func (o *operator) mayBeGone(err error) bool {
	gone := errors.Is(err, runners.ErrNotRunning) || errors.Is(err, runners.ErrNotFound)
	return gone && (!o.report.passing() || o.session.Handle.Record().Kept)
}

func (o *operator) attempt(ctx context.Context, op plan.Operation, arguments []string, out io.Writer) (status int, err error) {
	files := o.session.Files
	if op.Stage == plan.Teardown && (!files.Pushed() || files.Local() == nil && op.Step.Container == "") {
		return 0, errNoPlace
	}
	if op.Step.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = fault.WithTimeout(ctx, op.Step.Timeout, fmt.Sprintf("%s.steps.%s.timeout", op.Stage, op.Name))
		defer cancel()
	}
	for _, batch := range o.batches(op.Step, arguments) {
		exit, err := o.commands.Run(ctx, op.Step.WithArguments(batch), runners.Streams{Stdout: out, Stderr: out})
		if ctx.Err() != nil && !errors.Is(err, runners.ErrHung) {
			// Even a status of 0 means nothing now: a test may well exit so when it is killed.
			return 0, context.Cause(ctx)
		} else if err != nil {
			return 0, err
		}
		if status == 0 {
			status = exit
		}
	}
	return status, nil
}

// batches cuts a list of files that no command line holds into several. What the user has typed stays whole.
func (o *operator) batches(step *plan.Step, arguments []string) [][]string {
	switch {
	case len(step.Arguments) > 0:
		return [][]string{arguments}
	case step.OneOff == nil && step.Container == "" && o.session.Host().OS == "windows":
		return suite.Batches(arguments, suite.MaxWindowsArguments)
	}
	return suite.Batches(arguments, suite.MaxArguments)
}
