package execute

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// Report builds the result of one round, and sends its events. It is safe for concurrent use.
type Report struct {
	events     *session.Events
	operations []plan.Operation
	// session is nil until a round begins.
	session *session.Session

	mu     sync.Mutex
	tally  tally
	result event.Result
}

// Begin announces a round over these operations of a plan, with the plan's warnings.
func Begin(events *session.Events, p *plan.Plan, operations []plan.Operation, warnings []spec.Problem) *Report {
	return begin(events, p, operations, warnings, false)
}

// BeginAgain is [Begin] in a sandbox that an earlier run has kept.
func BeginAgain(events *session.Events, p *plan.Plan, operations []plan.Operation, warnings []spec.Problem) *Report {
	return begin(events, p, operations, warnings, true)
}

func begin(events *session.Events, p *plan.Plan, operations []plan.Operation, warnings []spec.Problem, reused bool) *Report {
	r := &Report{events: events, operations: operations, tally: tally{verdict: event.Passed}, result: event.Result{
		Profile: p.Profile, Dir: p.Dir, SandboxID: events.Sandbox, Digest: p.Digest, Reused: reused, Partial: p.Partial, Started: time.Now(),
	}}
	if !p.Runner.Provisional {
		r.result.Runner = p.Runner.Name
	}
	started := event.RunStarted{Profile: p.Profile, Dir: p.Dir, Runner: r.result.Runner, Reused: reused}
	for _, op := range operations {
		started.Operations = append(started.Operations, describe(op))
	}
	r.result.Outcomes = blankOutcomes(operations)
	events.Emit(started)
	for _, warning := range warnings {
		r.warn(warning.String())
	}
	return r
}

// quietReport is for operations that are no run, and so announce no start and no result.
func quietReport(events *session.Events, operations []plan.Operation) *Report {
	return &Report{events: events, operations: operations, tally: tally{verdict: event.Passed}, result: event.Result{Outcomes: blankOutcomes(operations)}}
}

func blankOutcomes(operations []plan.Operation) []event.Outcome {
	outcomes := make([]event.Outcome, len(operations))
	for i, op := range operations {
		outcomes[i].Operation = describe(op)
	}
	return outcomes
}

func describe(op plan.Operation) event.Operation {
	return event.Operation{
		ID: op.ID, Stage: string(op.Stage), Kind: string(op.Kind), Name: op.Name, Cause: op.Cause,
		After: slices.Concat(op.Needs, op.After), File: op.Pos.File, Line: op.Pos.Line,
	}
}

// Verdict returns the round's verdict so far.
func (r *Report) Verdict() event.Verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.verdict
}

func (r *Report) passing() bool { return r.Verdict() == event.Passed }

// Amend changes a part of the result that is neither verdict nor outcome.
func (r *Report) Amend(change func(*event.Result)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.result)
}

// Fail records an error that belongs to no operation. If ctx has ended, it records why instead.
func (r *Report) Fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		r.interrupt(ctx, plan.Provision)
	} else {
		r.broke(fault.From(err))
	}
}

func (r *Report) broke(failure *fault.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.fail(event.Error, failure)
}

// Cancel marks the round as interrupted.
func (r *Report) Cancel() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.worsen(event.Cancelled)
}

func (r *Report) interrupt(ctx context.Context, stage plan.Stage) (reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.interrupt(context.Cause(ctx), stage)
}

func (r *Report) judge(e ending) judgement {
	r.mu.Lock()
	judged := r.tally.judge(e)
	r.mu.Unlock()
	if judged.waived {
		r.warn(judged.reason + "; going on, as it is not required")
	}
	return judged
}

func (r *Report) warn(text string) {
	r.events.Warnf("%s", text)
	r.Amend(func(result *event.Result) { result.Warnings = append(result.Warnings, r.events.Mask.String(text)) })
}

// conclude records how operations[i] ended.
func (r *Report) conclude(i int, outcome event.Outcome) {
	outcome.Operation, outcome.Reason = describe(r.operations[i]), r.events.Mask.String(outcome.Reason)
	r.Amend(func(result *event.Result) { result.Outcomes[i] = outcome })
	r.events.Emit(event.OperationFinished{Outcome: outcome})
}

func (r *Report) skip(i int, reason string) {
	r.conclude(i, event.Outcome{Status: event.StatusSkipped, Reason: reason})
}

// SkipRest concludes the operations of these stages that never had their turn. None may be running.
func (r *Report) SkipRest(reason string, stages ...plan.Stage) {
	for i, op := range r.operations {
		if r.result.Outcomes[i].Status == "" && slices.Contains(stages, op.Stage) {
			r.skip(i, reason)
		}
	}
}

const notProvisioned = "provisioning did not finish"

// failures returns the round's failures, with secrets masked.
func (r *Report) failures() []event.Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	var failures []event.Failure
	for _, failure := range r.tally.failures {
		masked := symbol.Rewrite(failure, r.events.Mask.String)
		masked.Operation = failure.Operation
		failures = append(failures, masked)
	}
	return failures
}

// Finish announces the result, and returns it.
func (r *Report) Finish() event.Result {
	r.SkipRest(notProvisioned, plan.Provision, plan.Validate, plan.Teardown)
	result := r.result
	result.Verdict, result.Refused, result.Failures = r.tally.verdict, r.tally.refused, r.failures()
	if result.Verdict == event.Error {
		result.Cause = r.tally.cause
	}
	if r.session != nil {
		addHosts(&result, r.session, r.operations)
	}
	result.Duration = time.Since(result.Started)
	r.events.Emit(event.RunFinished{Result: result})
	return result
}
