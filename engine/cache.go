package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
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
	draft, err := e.env.Draft(p, options.Events)
	if err != nil {
		return event.Result{}, err
	}
	deal, err := newDealing(p, options)
	if err != nil {
		return event.Result{}, err
	}
	key, err := e.cacheKey(ctx, draft, cache, options)
	if err != nil {
		if ctx.Err() == nil {
			draft.Events.Notef("profile %s is not cached: %v", p.Profile, err)
		}
		return e.runDealt(ctx, draft, options, deal)
	}
	key = key.Of(deal.String())
	folder := passes.Folder(cache.Dir)
	if earlier, ok := folder.Find(ctx, key); ok && (!earlier.Flaky || !options.Tests.FailOnFlaky) {
		return cachedResult(draft, earlier), nil
	}
	result, err := e.runDealt(ctx, draft, options, deal)
	if result.Verdict != event.Passed || !result.KeptUntil.IsZero() {
		return result, err
	}
	// What changed during the run may or may not be what was tested.
	if after, err := e.cacheKey(ctx, draft, cache, options); err == nil && after.Of(deal.String()).String() == key.String() {
		if err := folder.Add(key, passes.PassOf(result)); err != nil {
			draft.Events.Warnf("the pass could not be cached: %v", err)
		}
	}
	return result, nil
}

func (e *Engine) cacheKey(ctx context.Context, draft *session.Draft, cache Cache, options Options) (passes.Key, error) {
	if draft.Plan.Cleanup == "never" || options.Apply {
		return passes.Key{}, errors.New("its sandbox is wanted, and not only its verdict")
	}
	if draft.Plan.Limits.AuditHosts {
		return passes.Key{}, errors.New("its hosts are audited, and not held to its list")
	}
	if options.Reseed {
		return passes.Key{}, errors.New("its data is to be seeded afresh")
	}
	if options.Tests.Repeat > 1 {
		return passes.Key{}, errors.New("its steps are to be repeated")
	}
	return passes.KeyOf(ctx, draft, append([]string{e.env.Store.Root, cache.Dir}, cache.Outputs...))
}

func cachedResult(draft *session.Draft, earlier passes.Pass) event.Result {
	steps := slices.DeleteFunc(slices.Clone(draft.Plan.Operations), func(op plan.Operation) bool { return op.Stage != plan.Validate })
	report := execute.Begin(draft.Events, draft.Plan.Plan, steps, nil)
	report.Amend(earlier.Recall)
	report.SkipRest("cached: it passed on "+earlier.At.Format(time.DateTime)+" UTC", plan.Validate)
	return report.Finish()
}
