package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// errAborted ends the operations that were running when another one failed.
var errAborted = errors.New("the run had already failed")

// timeoutError names the limit that fired.
type timeoutError struct {
	limit time.Duration
	field string
}

func (e *timeoutError) Error() string {
	return fmt.Sprintf("timed out after %s (%s)", e.limit, e.field)
}

// exitError is a command that ended by itself, and not well.
type exitError struct{ status int }

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d", e.status) }

// judge turns an operation's error into its status, and into a failure of the run where it is one.
func (r *round) judge(ctx context.Context, op plan.Operation, err error, tail string) (event.Status, string) {
	_, exited := errors.AsType[*exitError](err)
	_, timedOut := errors.AsType[*timeoutError](err)
	if ctx.Err() != nil && !exited {
		if _, timedOut = errors.AsType[*timeoutError](context.Cause(ctx)); !timedOut {
			return event.StatusCancelled, r.interruption(ctx, op.Stage, op.ID)
		}
		err = context.Cause(ctx)
	}
	failure := fault.From(err)
	reason := failure.Message
	switch _, explained := errors.AsType[*fault.Error](err); {
	case errors.Is(err, errUnreachable):
		return event.StatusSkipped, reason
	case op.Ready != nil && op.Ready.Optional && !timedOut:
		r.warn(reason + "; going on, as it is not required")
		return event.StatusSkipped, reason
	case timedOut:
		failure.Message = describe(op) + " " + reason
	case !explained:
		failure.Message = describe(op) + " failed: " + strings.TrimPrefix(reason, describe(op)+": ")
	}
	verdict := event.Error
	if op.Stage == plan.Validate && (exited || timedOut) {
		verdict = event.Failed
	}
	if _, refused := errors.AsType[spec.Problems](err); refused {
		r.tally.Lock()
		r.result.Refused = true
		r.tally.Unlock()
	}
	failure.Operation = op.ID
	if op.Stage == plan.Teardown && op.Kind == plan.KindStep && r.verdict() == event.Failed {
		verdict = event.Failed // the failed test is the news
	}
	r.fail(verdict, failure.With("last output", tail).Failure)
	return event.StatusFailed, reason
}

func describe(op plan.Operation) string {
	if op.Kind == plan.KindStep && op.Stage != plan.Validate {
		return string(op.Stage) + " step " + op.Name
	}
	return strings.TrimSpace(string(op.Kind) + " " + op.Name)
}

// interruption makes sure that the verdict reflects why ctx ended, and returns that reason.
func (r *round) interruption(ctx context.Context, stage plan.Stage, operation string) string {
	cause := context.Cause(ctx)
	switch _, timedOut := errors.AsType[*timeoutError](cause); {
	case errors.Is(cause, errAborted):
		return cause.Error()
	case timedOut && r.verdict() == event.Passed:
		verdict := event.Error
		if stage == plan.Validate {
			verdict = event.Failed
		}
		r.fail(verdict, event.Failure{Operation: operation, Message: "the run " + cause.Error()})
		fallthrough
	case timedOut:
		return "the run " + cause.Error()
	}
	r.worsen(event.Cancelled)
	return "the run was cancelled"
}

// abandon records an error that belongs to no operation.
func (r *round) abandon(ctx context.Context, err error) {
	if ctx.Err() != nil {
		r.interruption(ctx, plan.Provision, "")
		return
	}
	r.fail(event.Error, fault.From(err).Failure)
}

// fail records a failure. A broken sandbox goes first, as it explains the tests that failed with it.
func (r *round) fail(verdict event.Verdict, failure event.Failure) {
	r.worsen(verdict)
	failure = r.masked(failure)
	r.tally.Lock()
	defer r.tally.Unlock()
	if slices.ContainsFunc(r.result.Failures, func(known event.Failure) bool { return known.Message == failure.Message }) {
		return
	}
	at := len(r.result.Failures)
	if verdict == event.Error {
		at = r.brokenFailures
		r.brokenFailures++
	}
	r.result.Failures = slices.Insert(r.result.Failures, at, failure)
}

func (r *round) worsen(verdict event.Verdict) {
	order := []event.Verdict{event.Passed, event.Failed, event.Error, event.Cancelled}
	r.tally.Lock()
	defer r.tally.Unlock()
	if slices.Index(order, verdict) > slices.Index(order, r.result.Verdict) {
		r.result.Verdict = verdict
	}
}

func (r *round) verdict() event.Verdict {
	r.tally.Lock()
	defer r.tally.Unlock()
	return r.result.Verdict
}

func passed(r *round) bool { return r.verdict() == event.Passed }
