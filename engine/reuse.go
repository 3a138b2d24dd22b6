package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/warm"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// Reuse is [Engine.Run] in the kept sandbox of the plan's folder and profile that has the same labels. It redoes
// what has become stale there, runs every validate step, and keeps the sandbox. It makes a new one
// if there is none, or in place of one that cannot be brought up to date. The plan must be made with Keep.
func (e *Engine) Reuse(ctx context.Context, p *plan.Plan, options Options) (event.Result, error) {
	switch {
	case p.Cleanup != "never":
		return event.Result{}, spec.Problems{{Message: "a sandbox that is reused must be kept: plan it with Request.Keep"}}
	case options.Sharding.Split > 1:
		return event.Result{}, spec.Problems{{
			Pos: spec.Position{File: "--split"}, Message: "a folder and profile have only one sandbox to reuse", Fix: "Leave out --split or --reuse.",
		}}
	case p.Workspace.Ref != "":
		return event.Result{}, spec.Problems{{
			Field: "workspace.ref", Message: "a workspace that holds a ref does not follow your edits, so it cannot be reused",
			Fix: "Remove workspace.ref, or leave out --reuse.",
		}}
	}
	r, err := newShardedRun(e, p, options)
	if err != nil {
		return event.Result{}, err
	}
	return warm.Reuse(ctx, r.draft, warm.ReuseOptions{
		Execute: r.options.forRound(execute.Hooks{}), Events: options.Events, Labels: options.Labels,
		Afresh: func() event.Result { return e.run(ctx, r.draft, r.options, execute.Hooks{}, keepAsPlanned) },
	}), nil
}
