package engine

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/graph"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// Each part of teardown has a deadline of its own, so that one that hangs cannot cost the next its turn.
const (
	teardownStepsTimeout = 10 * time.Minute
	evidenceTimeout      = 5 * time.Minute
	removalTimeout       = 5 * time.Minute
)

// tearDown saves the evidence, and removes the sandbox or keeps it. It goes on when ctx has ended.
func (r *round) tearDown(ctx context.Context, keep bool) {
	interrupted := ctx.Err
	ctx = context.WithoutCancel(ctx)
	r.skipRest("the sandbox was not provided", plan.Provision, plan.Validate)
	if r.verdict() == event.Error && r.current().State != state.Failed {
		r.enter(ctx, state.Failed)
	}
	ranSteps := !keep
	if ranSteps {
		limit := min(r.plan.Timeout, teardownStepsTimeout)
		steps, cancel := context.WithTimeoutCause(ctx, limit, &timeoutError{limit, "the limit on teardown steps"})
		r.walk(steps, nil, plan.Teardown)
		cancel()
	}
	if len(r.unmasked) == 0 {
		r.performKind(ctx, plan.KindArtifacts, evidenceTimeout)
	} else {
		r.warn("artifacts and logs are not saved anew, and teardown steps lack a secret: " + r.unmasked.Error())
	}
	r.returnWrites(ctx)
	r.saveServiceLogs(ctx)
	// Changes that are not applied must not be lost with the sandbox.
	if r.options.Apply && passed(r) {
		if interrupted() != nil {
			r.worsen(event.Cancelled)
		}
		keep = !passed(r) || !r.applyAfterRun(ctx) || keep
	}
	if keep && r.keep(ctx, ranSteps) {
		r.skipRest("the sandbox is kept", plan.Teardown)
		return
	}
	r.performKind(ctx, plan.KindRemove, removalTimeout)
}

func (r *round) performKind(ctx context.Context, kind plan.Kind, limit time.Duration) {
	if i := slices.IndexFunc(r.operations, func(op plan.Operation) bool { return op.Kind == kind }); i >= 0 {
		if remove := r.operations[i].Remove; remove != nil {
			limit += remove.Grace
		}
		ctx, cancel := context.WithTimeoutCause(ctx, limit, &timeoutError{limit, "the limit on teardown"})
		defer cancel()
		r.perform(ctx, i)
	}
}

func (r *round) keep(ctx context.Context, teardownRan bool) bool {
	err := r.update(ctx, func(record *state.Record) error {
		record.Kept, record.ExpiresAt = true, time.Now().UTC().Add(r.plan.TTL)
		record.TeardownRan = teardownRan
		return nil
	})
	if err != nil {
		r.abandon(ctx, err)
		return false
	}
	r.result.KeptUntil = r.current().ExpiresAt
	return true
}

func (r *round) remove(ctx context.Context, remove plan.Remove, log io.Writer) error {
	if err := r.move(ctx, state.Destroying); err != nil {
		r.warn(err.Error()) // a full disk must not keep containers alive
	}
	hasHooks := slices.ContainsFunc(r.plan.Operations, func(op plan.Operation) bool { return op.Start != nil && len(op.Start.PreStop) > 0 })
	if r.stack.Engine != nil && (remove.Grace > 0 || hasHooks) {
		r.stopServices(ctx, remove.Grace, log)
		r.saveServiceLogs(ctx) // again, for their last words
	}
	return r.destroy(ctx)
}

// stopServices stops each container once all that depend on it have stopped.
func (r *round) stopServices(ctx context.Context, grace time.Duration, log io.Writer) {
	operations := r.plan.Operations
	dependants := map[string][]string{}
	for _, op := range operations {
		for _, id := range slices.Concat(op.Needs, op.After) {
			dependants[id] = append(dependants[id], op.ID)
		}
	}
	nodes := make([]graph.Node, len(operations))
	for i, op := range operations {
		nodes[i] = graph.Node{ID: op.ID, After: dependants[op.ID]}
	}
	stop := func(ctx context.Context, i int) bool {
		if op := operations[i]; op.Start != nil {
			if err := r.stack.Stop(ctx, op.Name, expand(*op.Start, r.symbols(inContainer)), grace, log); err != nil {
				r.warn(err.Error())
			}
		}
		return true
	}
	graph.Walk{Limit: 1, Run: stop, Skip: func(int, string) {}}.Over(ctx, nodes)
}
