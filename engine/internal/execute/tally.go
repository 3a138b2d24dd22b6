package execute

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

var (
	// errAborted ends the operations that were running when another one failed.
	errAborted = errors.New("the run had already failed")
	// errNoPlace skips a teardown operation that has nothing to run in.
	errNoPlace = errors.New("its container or workspace does not exist")
)

// tally works out a verdict from how operations ended. It reads no clock, and calls nothing.
type tally struct {
	verdict  event.Verdict
	failures []event.Failure
	// broken counts the failures, at the list's head, that are the sandbox's and not a test's.
	broken int
	// cause is that of the first of those.
	cause event.Cause
	// refused is set if a constraint forbade a command.
	refused bool
}

// ending is how an operation ended that did not pass.
type ending struct {
	op  plan.Operation
	err error
	// interrupt is why its context had ended by then, or nil.
	interrupt error
	// tail is its last output.
	tail string
	// workspace is the plan's strategy.
	workspace string
}

// judgement is what an ending means for its operation.
type judgement struct {
	status event.Status
	reason string
	// waived is set if the run goes on without it.
	waived bool
}

// judge counts an ending as a failure of the run, where it is one.
func (t *tally) judge(e ending) judgement {
	op, err := e.op, e.err
	_, exited := errors.AsType[*fault.ExitError](err)
	if e.interrupt != nil && !exited {
		if !fault.TimedOut(e.interrupt) {
			return judgement{status: event.StatusCancelled, reason: t.interrupt(e.interrupt, op.Stage)}
		}
		if !errors.Is(err, runners.ErrHung) { // an engine that hangs is no slow test
			err = e.interrupt
		}
	}
	timedOut, failure := fault.TimedOut(err), fault.From(err)
	reason := failure.Message
	switch {
	case errors.Is(err, errNoPlace):
		return judgement{status: event.StatusSkipped, reason: reason}
	case op.Ready != nil && op.Ready.Optional && !timedOut && !errors.Is(err, runners.ErrHung):
		return judgement{status: event.StatusSkipped, reason: reason, waived: true}
	case timedOut:
		failure.Message = index.Describe(op) + " " + reason
		if op.Kind == plan.KindRemove {
			failure.Fix = fault.From(e.err).Fix // the commands that finish it
		}
	case !fault.Explained(err):
		failure.Message = index.Describe(op) + " failed: " + strings.TrimPrefix(reason, index.Describe(op)+": ")
	}

	verdict := event.Error
	testFailed := op.Stage == plan.Validate && (exited || timedOut)
	afterFailedTest := op.Stage == plan.Teardown && op.Kind == plan.KindStep && t.verdict == event.Failed
	if testFailed || afterFailedTest {
		verdict = event.Failed
	}
	if _, refused := errors.AsType[spec.Problems](err); refused {
		t.refused = true
	}
	if op.Build != nil && op.Build.Context != "" && failure.Fix == "" {
		failure.Fix = dockerfile.GitAdvice(e.workspace, reason+"\n"+e.tail)
	}
	if exited && op.Step != nil && op.Step.SkipsEntrypoint {
		failure.Fix = "The step's run replaced the service's entrypoint. To go through it, as `docker compose run` does, add entrypoint: true."
	}
	if tests, ok := errors.AsType[*testsError](err); ok {
		failure.Fix = tests.fix
		if tests.listed {
			e.tail = ""
		}
	}
	failure.Operation = op.ID
	t.fail(verdict, failure.With("last output", e.tail).Blame(likelyCause(op, err)))
	return judgement{status: event.StatusFailed, reason: reason}
}

// likelyCause is for an error that does not show its cause. It goes by whose work the operation is.
func likelyCause(op plan.Operation, err error) event.Cause {
	switch op.Kind {
	case plan.KindBuild, plan.KindProcess, plan.KindReady, plan.KindStep:
		return event.CauseProject
	case plan.KindStart:
		if !fault.TimedOut(err) || len(op.Start.Before)+len(op.Start.PostStart) > 0 {
			return event.CauseProject
		}
	case plan.KindPull, plan.KindNetwork, plan.KindVolume:
		if errors.Is(err, runners.ErrNotFound) { // a wrong name
			return event.CauseProject
		}
	}
	return event.CauseInfrastructure
}

// interrupt makes the verdict reflect why a stage's context ended, and returns that reason.
func (t *tally) interrupt(cause error, stage plan.Stage) string {
	if errors.Is(cause, errAborted) {
		return cause.Error()
	}
	if !fault.TimedOut(cause) {
		t.worsen(event.Cancelled)
		return "the run was cancelled"
	}
	reason := "the run " + cause.Error()
	if t.verdict == event.Passed && stage == plan.Validate {
		t.fail(event.Failed, fault.Newf("%s", reason))
	} else if t.verdict == event.Passed {
		t.fail(event.Error, fault.Newf("%s", reason))
	}
	return reason
}

// fail records a failure. A broken sandbox goes first, as it explains the tests that failed with it.
func (t *tally) fail(verdict event.Verdict, failure *fault.Error) {
	t.worsen(verdict)
	if slices.ContainsFunc(t.failures, func(known event.Failure) bool { return known.Message == failure.Message }) {
		return
	}
	at := len(t.failures)
	if verdict == event.Error {
		at = t.broken
		t.broken++
		t.cause = cmp.Or(t.cause, failure.Cause, event.CauseInfrastructure)
	}
	t.failures = slices.Insert(t.failures, at, failure.Failure)
}

func (t *tally) worsen(verdict event.Verdict) {
	// A run that was interrupted says so, whatever had failed by then.
	if verdict == event.Cancelled || t.verdict == event.Cancelled {
		t.verdict = event.Cancelled
	} else {
		t.verdict = event.Worst(t.verdict, verdict)
	}
}
