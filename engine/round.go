package engine

import (
	"cmp"
	"context"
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
		Profile: s.plan.Profile, Dir: s.plan.Dir, SandboxID: s.id, Digest: s.plan.Digest,
		Verdict: event.Passed, Started: time.Now(), Outcomes: make([]event.Outcome, len(operations)),
	}}
	if !s.plan.Runner.Provisional {
		r.result.Runner = s.plan.Runner.Name
	}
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
	started := event.RunStarted{Profile: r.plan.Profile, Dir: r.plan.Dir, Runner: r.result.Runner}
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
