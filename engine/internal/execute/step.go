package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/command"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// TestOptions tunes the validate steps.
type TestOptions struct {
	// FailOnFlaky fails a step that passed only on a retry, its own or its test runner's.
	FailOnFlaky bool
	// Repeat, if above 1, runs each step that often, and without retries.
	Repeat int
	// Command is the command line that runs the profile, for the one that reruns what failed.
	Command []string
}

// stepRun is one step on its way through its attempts.
type stepRun struct {
	operator *operator
	op       plan.Operation
	out      *output
	outcome  *event.Outcome
	options  TestOptions
	// files holds the test files that it is to run, unless the plan gives it other arguments.
	files   []string
	results *results
	ledger  suite.Ledger
}

// step runs a step, and tells the report of its tests.
func (o *operator) step(ctx context.Context, op plan.Operation, out *output, outcome *event.Outcome) error {
	run := &stepRun{operator: o, op: op, out: out, outcome: outcome}
	if op.Stage == plan.Validate {
		run.options = o.options.Tests
	}
	if len(op.Step.Tests.Files) > 0 {
		var err error
		if run.files, err = suite.Files(o.session.Files.Local().Dir(), op); err != nil {
			return err
		}
	}
	run.results = newResults(o.session, o.commands, op, run.files)
	if suite.IsDealt(op) && !run.takeShare() {
		// Without arguments it would run all its tests.
		outcome.Status, outcome.Attempts, outcome.Reason = event.StatusSkipped, 0, "the other shares have all its files"
		return nil
	}
	defer run.publish()
	if run.options.Repeat > 1 {
		return run.repeat(ctx)
	}
	return run.retry(ctx)
}

// takeShare narrows the step's files to this sandbox's, and reports whether it has any.
func (r *stepRun) takeShare() bool {
	all := r.files
	for _, share := range r.operator.options.Shares {
		r.files = share.Of(r.files, r.op.Name, r.results.tracer)
	}
	files := symbol.Rewrite(event.StepFiles{All: all, Ran: r.files}, r.operator.session.Secrets.Mask.String)
	files.Step = r.op.Name
	r.operator.report.Amend(func(result *event.Result) { result.Files = append(result.Files, files) })
	return len(r.files) > 0
}

// retry runs the step until it passes or its retries are spent.
func (r *stepRun) retry(ctx context.Context) error {
	for files := r.files; ; {
		try := r.attempt(ctx, files)
		if r.outcome.Attempts > 1 && try.finished() {
			r.ledger.Retried(try.cases, len(files) == len(r.files) && try.passed())
		} else {
			r.ledger.Add(try.cases)
		}
		failed := r.ledger.Count(event.TestFailed)
		switch {
		case try.err != nil && !fault.TimedOut(try.err):
			return try.err
		case try.passed() && failed == 0:
			return r.checkFlaky()
		case r.outcome.Attempts > r.op.Step.Retries || ctx.Err() != nil:
			return r.failure(try, failed)
		}
		files = r.toRetry(files, try)
		what := ""
		if len(files) < len(r.files) {
			what = fmt.Sprintf(", with %d of %d files", len(files), len(r.files))
		}
		r.next(fmt.Sprintf("attempt %d of %d%s", r.outcome.Attempts+1, r.op.Step.Retries+1, what))
	}
}

// toRetry returns the files that failed, and those that no report mentions: a runner may stop at its first failure.
// If the failed tests do not explain the attempt's end, it returns all.
func (r *stepRun) toRetry(given []string, try attempt) []string {
	failed := r.ledger.FilesWith(r.files, event.TestFailed)
	if len(failed) == 0 || len(r.op.Step.Arguments) > 0 || !try.finished() || try.unexplained || try.failed() == 0 {
		return r.files
	}
	unreported, _ := suite.Unreported(given, try.cases)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(failed, unreported))))
}

// repeat runs the step the same way several times. It passes if all of them do.
func (r *stepRun) repeat(ctx context.Context) error {
	defer r.ledger.Summarize()
	var (
		failures int
		exit     *int
		first    error
	)
	for {
		try := r.attempt(ctx, r.files)
		r.ledger.Add(try.cases)
		if try.err != nil && (!fault.TimedOut(try.err) || ctx.Err() != nil) {
			return try.err
		}
		if !try.passed() {
			failures++
			if first == nil {
				exit, first = r.outcome.ExitCode, r.failure(try, try.failed())
			}
		}
		if r.outcome.Attempts == r.options.Repeat {
			break
		}
		r.next(fmt.Sprintf("run %d of %d", r.outcome.Attempts+1, r.options.Repeat))
	}
	if failures == 0 {
		return r.checkFlaky()
	}
	r.outcome.ExitCode = exit
	err := &testsError{reason: fmt.Sprintf("%d of %d runs did not pass; the first: %v", failures, r.options.Repeat, first), listed: true}
	if r.ledger.Count(event.TestFailed)+r.ledger.Count(event.TestFlaky) > 0 {
		err.fix = r.rerunAdvice(event.TestFailed, event.TestFlaky)
	}
	return err
}

// next announces another attempt.
func (r *stepRun) next(heading string) {
	r.out.separate(heading)
	r.outcome.Attempts++
	r.operator.session.Events.Emit(event.OperationStarted{ID: r.op.ID, Attempt: r.outcome.Attempts})
}

func (r *stepRun) publish() {
	tests := r.ledger.Tests(r.op.Name, r.operator.session.Secrets.Mask.String)
	r.operator.report.Amend(func(result *event.Result) {
		result.Tests = append(result.Tests, tests...)
		if r.options.Repeat > 1 {
			result.Repeats = r.options.Repeat
		}
	})
	if unreported, certain := suite.Unreported(r.files, r.ledger.Cases()); certain && len(r.op.Step.Arguments) == 0 && r.ledger.Count(event.TestFailed) == 0 {
		if unreported = slices.DeleteFunc(unreported, suite.IsFolder); len(unreported) > 0 {
			r.operator.report.warn(fmt.Sprintf("step %s reported no test for %s", r.op.Name, suite.Abbreviate(unreported)))
		}
	}
}

// attempt is how one attempt ended.
type attempt struct {
	// err is set if the command did not end by itself.
	err error
	// exit is the first status that was not 0.
	exit  int
	cases []*suite.Case
	// badReport says what was wrong with a report.
	badReport string
	// unexplained is set if a command failed and none of its tests did.
	unexplained bool
}

func (a attempt) failed() (n int) {
	for _, c := range a.cases {
		if c.Status == event.TestFailed {
			n++
		}
	}
	return n
}

// finished reports whether the tests ran to their end. From 124 on, a status tells of a timeout, a missing program or a signal.
func (a attempt) finished() bool {
	return a.err == nil && a.badReport == "" && a.exit >= 0 && a.exit < 124
}

// passed needs both the command and its reports: neither can make up for the other.
func (a attempt) passed() bool { return a.finished() && a.exit == 0 && a.failed() == 0 }

func (r *stepRun) attempt(ctx context.Context, files []string) (try attempt) {
	o, op := r.operator, r.op
	r.outcome.ExitCode = nil
	if workspace := o.session.Files; op.Stage == plan.Teardown && (!workspace.Pushed() || workspace.Local() == nil && op.Step.Container == "") {
		return attempt{err: errNoPlace}
	}
	if err := o.resetFor(ctx, op, r.out); err != nil {
		return attempt{err: err}
	}
	// The time limit begins with the first call, and not with the search for earlier reports.
	var limited context.Context
	cancel := func() {}
	defer func() { cancel() }()
	r.results.beginAttempt(r.outcome.Attempts)
	for _, arguments := range r.batches(files) {
		step := command.WithArguments(*op.Step, arguments)
		call := r.results.around(ctx, step, func() (int, error) {
			if limited == nil {
				limited, cancel = withStepTimeout(ctx, op)
			}
			exit, err := o.commands.Run(limited, op.Name, step, o.streams(op, r.out))
			if limited.Err() != nil && !errors.Is(err, runners.ErrHung) {
				// Even a status of 0 means nothing now: a test may well exit so when it is killed.
				return 0, context.Cause(limited)
			}
			return exit, err
		})
		if call.err != nil {
			try.err = call.err
			if op.Stage == plan.Teardown && o.mayBeGone(call.err) {
				try.err = errNoPlace
			}
			return try
		}
		try.unexplained = try.unexplained || !call.finished() || call.exit != 0 && call.failed() == 0
		try.exit, try.badReport, try.cases = cmp.Or(try.exit, call.exit), cmp.Or(try.badReport, call.badReport), append(try.cases, call.cases...)
	}
	r.outcome.ExitCode = new(try.exit)
	return try
}

func withStepTimeout(ctx context.Context, op plan.Operation) (context.Context, context.CancelFunc) {
	if op.Step.Timeout == 0 {
		return ctx, func() {}
	}
	return fault.WithTimeout(ctx, op.Step.Timeout, fmt.Sprintf("%s.steps.%s.timeout", op.Stage, op.Name))
}

// batches returns the arguments of each call: several, for files that no command line holds. What the user has typed stays whole.
func (r *stepRun) batches(files []string) [][]string {
	step := r.op.Step
	if len(step.Arguments) > 0 {
		return [][]string{step.Arguments}
	}
	limit := suite.MaxArguments
	if step.OneOff == nil && step.Container == "" && r.operator.session.Host().OS == "windows" {
		limit = suite.MaxWindowsArguments
	}
	return suite.Batches(suite.Arguments(files, step.Tests.Base), limit)
}

// mayBeGone reports whether err says that a container is gone, which is no surprise after a failure or in a kept sandbox.
func (o *operator) mayBeGone(err error) bool {
	gone := errors.Is(err, runners.ErrNotRunning) || errors.Is(err, runners.ErrNotFound)
	return gone && (!o.report.passing() || o.session.Handle.Record().Kept)
}

func (o *operator) streams(op plan.Operation, out io.Writer) runners.Streams {
	streams := runners.Streams{Stdout: out, Stderr: out}
	if console := o.options.Console; console.Step == op.ID {
		streams.Stdin, streams.Terminal = console.Stdin, console.Terminal
	}
	return streams
}
