package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/split"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// Sharding says how [Engine.Run] and [Engine.RunCached] deal out the files of steps with tests.files.
// The other validate steps run in the first share alone, unless such a step needs them.
type Sharding struct {
	// Shard, counting from 1, is the one of Shards parts that this machine runs. Zero runs all.
	Shard, Shards int
	// Split, if above 1, is how many sandboxes share that part. Their events are those of
	// one run, whose operations are named by [event.ShareName], and [event.Join] makes its result.
	Split int
	// Timings is the path of an earlier run's report. Without it shards are even, and a split goes by this machine's earlier runs.
	Timings string
}

// sharding is a [Sharding] that has been checked against a plan.
type sharding struct {
	// shard is nil if this machine runs all the files.
	shard     *suite.Share
	sandboxes int
	times     suite.Times
}

// CheckSharding returns the mistake that a run of p with these options would be refused for, if any.
func (e *Engine) CheckSharding(p *plan.Plan, options Options) error {
	_, err := checkSharding(p, options)
	return err
}

func checkSharding(p *plan.Plan, options Options) (s sharding, err error) {
	asked := options.Sharding
	refuse := func(flag, message, fix string) error {
		return spec.Problems{{Pos: spec.Position{File: flag}, Message: message, Fix: fix}}
	}
	if asked.Timings != "" {
		if s.times, err = suite.ReadTimes(asked.Timings, p.Profile); err != nil {
			return s, refuse("--timings", err.Error(), "give it an earlier run's report, the same one on every machine, or leave it out")
		}
	}
	if asked.Shard < 0 || asked.Shard > asked.Shards {
		return s, refuse("--shard", fmt.Sprintf("there is no shard %d of %d", asked.Shard, asked.Shards), "")
	} else if asked.Shard > 0 {
		s.shard = &suite.Share{Index: asked.Shard - 1, Count: asked.Shards, Times: s.times}
	}
	if options.Apply && asked.Split > 1 {
		return s, refuse("--split", "the changes of several sandboxes cannot be applied", "leave out --split or --apply")
	}
	s.sandboxes, err = split.Count(p, asked.Split, s.shard)
	return s, err
}

// String tells the cache which part of a run this is, and is empty for a plain one.
func (s sharding) String() (part string) {
	if s.shard != nil {
		part = fmt.Sprintf("shard %d/%d by %s;", s.shard.Index, s.shard.Count, s.shard.Times.Digest())
	}
	if s.sandboxes > 1 {
		part += fmt.Sprint("split ", s.sandboxes)
	}
	return part
}

// shardedRun is this machine's part of a run, before it begins.
type shardedRun struct {
	engine   *Engine
	draft    *session.Draft
	options  Options
	sharding sharding
}

func newShardedRun(e *Engine, p *plan.Plan, options Options) (shardedRun, error) {
	draft, err := e.env.Draft(p, options.Events)
	if err != nil {
		return shardedRun{}, err
	}
	checked, err := checkSharding(p, options)
	if checked.shard != nil {
		options.shares = []suite.Share{*checked.shard}
	}
	return shardedRun{e, draft, options, checked}, err
}

// run uses as many sandboxes as the run is split over.
func (r shardedRun) run(ctx context.Context) (result event.Result, err error) {
	p, count, times := r.draft.Plan.Plan, r.sharding.sandboxes, r.sharding.times
	history := suite.HistoryOf(r.draft.Env.Store, p.Dir, p.Profile)
	if count == 1 {
		if r.options.Sharding.Split > 1 {
			r.draft.Events.Notef("profile %s runs in one sandbox: no step has several tests.files to deal out", p.Profile)
		}
		result = r.engine.run(ctx, r.draft, r.options, execute.Hooks{}, keepAsPlanned)
	} else {
		if r.options.Sharding.Timings == "" {
			times = history.Times()
		}
		result, err = split.Run(r.draft.Env, p, count, r.options.Events, func(draft *session.Draft, i int) event.Result {
			own := r.options
			own.shares = append(slices.Clip(own.shares), suite.Share{Index: i, Count: count, Times: times})
			return r.engine.run(ctx, draft, own, execute.Hooks{}, keepAsPlanned)
		})
	}
	if !p.Partial {
		_ = history.Add(result) // without it the next split is less even
	}
	return result, err
}
