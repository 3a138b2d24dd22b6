package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/passes"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/plan"
)

// Cache is a folder that remembers which runs have passed. It may be copied to another machine.
type Cache struct {
	Dir string
	// Outputs holds the absolute paths of the caller's own reports, which are no input to a run.
	Outputs []string
}

// RunCached is [Engine.Run], unless cache knows that the same run has passed:
// then nothing is provisioned, and the result says so.
func (e *Engine) RunCached(ctx context.Context, p *plan.Plan, cache Cache, options Options) (event.Result, error) {
	r, err := newShardedRun(e, p, options)
	if err != nil {
		return event.Result{}, err
	}
	key, err := r.cacheKey(ctx, cache)
	if err != nil {
		if ctx.Err() == nil {
			r.draft.Events.Notef("profile %s is not cached: %v", p.Profile, err)
		}
		return r.run(ctx)
	}
	folder := passes.Folder(cache.Dir)
	if earlier, ok := folder.Find(ctx, key); ok && (!earlier.Flaky || !options.Tests.FailOnFlaky) {
		return cachedResult(r.draft, earlier), nil
	}
	result, err := r.run(ctx)
	if result.Verdict != event.Passed || !result.KeptUntil.IsZero() {
		return result, err
	}
	// What changed during the run may or may not be what was tested.
	if after, err := r.cacheKey(ctx, cache); err == nil && after.String() == key.String() {
		if err := folder.Add(key, passes.PassOf(result)); err != nil {
			r.draft.Events.Warnf("the pass could not be cached: %v", err)
		}
	}
	return result, nil
}

// cacheKey fails with the reason if the run cannot be cached.
func (r shardedRun) cacheKey(ctx context.Context, cache Cache) (passes.Key, error) {
	draft, options := r.draft, r.options
	if draft.Plan.Cleanup == "never" || options.Apply {
		return passes.Key{}, errors.New("a run that keeps its sandbox or applies its changes must really run")
	}
	if draft.Plan.Limits.AuditHosts {
		return passes.Key{}, errors.New("--audit-hosts does not enforce its list of hosts")
	}
	if options.Reseed {
		return passes.Key{}, errors.New("--reseed asks for a new run")
	}
	if options.Tests.Repeat > 1 {
		return passes.Key{}, errors.New("--repeat asks for a new run")
	}
	return passes.KeyOf(ctx, draft, r.sharding.String(), append([]string{draft.Env.Store.Root, cache.Dir}, cache.Outputs...))
}

func cachedResult(draft *session.Draft, earlier passes.Pass) event.Result {
	steps := index.InStage(draft.Plan.Operations, plan.Validate)
	report := execute.Begin(draft.Events, draft.Plan.Plan, steps, nil)
	report.Amend(earlier.FillResult)
	report.SkipRest("cached: it passed on "+earlier.At.Format(time.DateTime)+" UTC", plan.Validate)
	return report.Finish()
}
