package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/graph"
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

// round is one pass over operations of a sandbox, with one verdict. A run has one
// round; watch mode has one for each change.
type round struct {
	*sandbox
	operations []plan.Operation

	tally  sync.Mutex
	result event.Result
	// brokenFailures counts the failures, at the list's head, that are the sandbox's and not a test's.
	brokenFailures int
}

func (s *sandbox) newRound(operations []plan.Operation) *round {
	r := &round{sandbox: s, operations: operations, result: event.Result{
		Profile: s.plan.Profile, Dir: s.plan.Dir, SandboxID: s.id, Runner: s.plan.Runner.Name, Digest: s.plan.Digest,
		Verdict: event.Passed, Started: time.Now(), Outcomes: make([]event.Outcome, len(operations)),
	}}
	for i, op := range operations {
		r.result.Outcomes[i].Operation = event.Operation{
			ID: op.ID, Stage: string(op.Stage), Kind: string(op.Kind), Name: op.Name, Cause: op.Cause,
			After: slices.Concat(op.Needs, op.After), File: op.Pos.File, Line: op.Pos.Line,
		}
	}
	return r
}

// begin announces the round, with the plan's warnings.
func (r *round) begin(warnings []spec.Problem) {
	started := event.RunStarted{Profile: r.plan.Profile, Dir: r.plan.Dir, Runner: r.plan.Runner.Name}
	for _, outcome := range r.result.Outcomes {
		started.Operations = append(started.Operations, outcome.Operation)
	}
	r.emit(started)
	for _, warning := range warnings {
		r.warn(warning.String())
	}
}

func (r *round) has(stage plan.Stage) bool {
	return slices.ContainsFunc(r.operations, func(op plan.Operation) bool { return op.Stage == stage })
}

// walk runs the round's operations of one stage, and reports whether the run is still passing.
func (r *round) walk(ctx context.Context, abort context.CancelCauseFunc, stage plan.Stage) bool {
	var (
		nodes   []graph.Node
		indices []int
	)
	for i, op := range r.operations {
		if op.Stage == stage && (stage != plan.Teardown || op.Kind == plan.KindStep) {
			nodes = append(nodes, graph.Node{ID: op.ID, Needs: op.Needs, After: op.After, Limited: op.Kind == plan.KindStep})
			indices = append(indices, i)
		}
	}
	graph.Walk{
		Limit: cmp.Or(r.options.Jobs, DefaultJobs),
		Run: func(ctx context.Context, node int) bool {
			ok := r.perform(ctx, indices[node])
			if !ok && stage != plan.Teardown && r.verdict() == event.Error {
				abort(errAborted)
			}
			return ok
		},
		Skip: func(node int, unmet string) {
			reason := "it needs " + strings.TrimPrefix(unmet, "step:") + ", which did not pass"
			if unmet == "" {
				reason = r.interruption(ctx, stage, "")
			}
			r.skip(indices[node], reason)
		},
	}.Over(ctx, nodes)
	return r.verdict() == event.Passed
}

// perform runs one operation and records how it ended.
func (r *round) perform(ctx context.Context, i int) bool {
	op := r.operations[i]
	outcome := event.Outcome{Operation: r.result.Outcomes[i].Operation, Status: event.StatusPassed, Started: time.Now(), Attempts: 1}
	r.emit(event.OperationStarted{ID: op.ID, Attempt: 1})
	out := r.newOutput(op.ID)
	err := fault.Contain(func() error { return r.carryOut(ctx, op, out, &outcome) })
	outcome.Log, outcome.Duration = out.close(), time.Since(outcome.Started)
	if err != nil {
		outcome.Status, outcome.Reason = r.judge(ctx, op, err, out.tail.String())
	}
	r.conclude(i, outcome)
	return err == nil
}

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
		failure.Message = describe(op) + " failed: " + reason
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

func (r *round) skip(i int, reason string) {
	r.conclude(i, event.Outcome{Operation: r.result.Outcomes[i].Operation, Status: event.StatusSkipped, Reason: reason})
}

func (r *round) conclude(i int, outcome event.Outcome) {
	outcome.Reason = r.mask.String(outcome.Reason)
	r.result.Outcomes[i] = outcome
	r.emit(event.OperationFinished{Outcome: outcome})
}

// skipRest concludes the operations of these stages that never had their turn.
func (r *round) skipRest(reason string, stages ...plan.Stage) {
	for i, op := range r.operations {
		if r.result.Outcomes[i].Status == "" && slices.Contains(stages, op.Stage) {
			r.skip(i, reason)
		}
	}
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

func (r *round) warn(text string) {
	r.warnf("%s", text)
	r.tally.Lock()
	defer r.tally.Unlock()
	r.result.Warnings = append(r.result.Warnings, r.mask.String(text))
}

func (r *round) finish() event.Result {
	r.skipRest("the sandbox was not provided", plan.Provision, plan.Validate, plan.Teardown)
	if r.owner != nil {
		r.result.Logs = r.store.Logs(r.id)
	}
	r.result.Duration = time.Since(r.result.Started)
	r.emit(event.RunFinished{Result: r.result})
	return r.result
}
