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

// Deal says how [Engine.Run] and [Engine.RunCached] deal out the files of steps with tests.files.
// The other validate steps run in the first share alone, unless such a step needs them.
type Deal struct {
	// Shard, counting from 1, is the one of Shards parts that this machine runs. Zero runs all.
	Shard, Shards int
	// Split, if above 1, is how many sandboxes share that part. Their events are those of
	// one run, whose operations are named by [event.ShareName], and [event.Join] makes its result.
	Split int
	// Timings is the path of an earlier run's report. Without it shards are even, and a split goes by this machine's earlier runs.
	Timings string
}

// dealing is a [Deal] that has been checked against a plan.
type dealing struct {
	shard     *suite.Share
	sandboxes int
	times     suite.Times
}

// CheckDeal returns the mistake that a run of p with these options would be refused for, if any.
func (e *Engine) CheckDeal(p *plan.Plan, options Options) error {
	_, err := newDealing(p, options)
	return err
}

func newDealing(p *plan.Plan, options Options) (d dealing, err error) {
	deal := options.Deal
	refuse := func(flag, message, fix string) error {
		return spec.Problems{{Pos: spec.Position{File: flag}, Message: message, Fix: fix}}
	}
	if deal.Timings != "" {
		if d.times, err = suite.ReadTimes(deal.Timings, p.Profile); err != nil {
			return d, refuse("--timings", err.Error(), "give it an earlier run's report, the same one on every machine, or leave it out")
		}
	}
	if deal.Shard < 0 || deal.Shard > deal.Shards {
		return d, refuse("--shard", fmt.Sprintf("there is no shard %d of %d", deal.Shard, deal.Shards), "")
	} else if deal.Shard > 0 {
		d.shard = &suite.Share{Index: deal.Shard - 1, Count: deal.Shards, Times: d.times}
	}
	if options.Apply && deal.Split > 1 {
		return d, refuse("--split", "the changes of several sandboxes cannot be applied", "leave out --split or --apply")
	}
	d.sandboxes, err = split.Count(p, deal.Split, d.shard)
	return d, err
}

// String tells the cache which part of a run this is, and is empty for a plain one.
func (d dealing) String() (part string) {
	if d.shard != nil {
		part = fmt.Sprintf("shard %d/%d by %s;", d.shard.Index, d.shard.Count, d.shard.Times.Digest())
	}
	if d.sandboxes > 1 {
		part += fmt.Sprint("split ", d.sandboxes)
	}
	return part
}

// runDealt runs this machine's part of a plan, in as many sandboxes as it is split over.
func (e *Engine) runDealt(ctx context.Context, draft *session.Draft, options Options, d dealing) (result event.Result, err error) {
	p := draft.Plan.Plan
	history := suite.HistoryOf(e.env.Store, p.Dir, p.Profile)
	if d.shard != nil {
		options.shares = []suite.Share{*d.shard}
	}
	if d.sandboxes == 1 {
		if options.Deal.Split > 1 {
			draft.Events.Notef("profile %s runs in one sandbox: no step has several tests.files to deal out", p.Profile)
		}
		result = e.run(ctx, draft, options, execute.Hooks{}, keepAsPlanned)
	} else {
		if options.Deal.Timings == "" {
			d.times = history.Times()
		}
		result, err = split.Run(e.env, p, d.sandboxes, options.Events, func(draft *session.Draft, i int) event.Result {
			own := options
			own.shares = append(slices.Clip(options.shares), suite.Share{Index: i, Count: d.sandboxes, Times: d.times})
			return e.run(ctx, draft, own, execute.Hooks{}, keepAsPlanned)
		})
	}
	if !p.Partial {
		_ = history.Add(result) // without it the next split is less even
	}
	return result, err
}
