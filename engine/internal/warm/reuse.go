package warm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/reap"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// ReuseOptions tunes [Reuse].
type ReuseOptions struct {
	Execute execute.Options
	Events  event.Sink
	// Labels are those that a sandbox must have, and no others.
	Labels map[string]string
	// Afresh runs the draft in a new sandbox, with a [Recorder].
	Afresh func() event.Result
}

// notReusableError is why a kept sandbox must be replaced by a new one.
type notReusableError string

func (why notReusableError) Error() string { return string(why) }

// Reuse is one round of watch mode in the kept sandbox of a draft's folder and profile, or else a run that leaves one.
func Reuse(ctx context.Context, draft *session.Draft, options ReuseOptions) event.Result {
	result, err := reuseInTurn(ctx, draft, options)
	if err != nil {
		report := execute.Begin(draft.Events, draft.Plan.Plan, draft.Plan.Operations, nil)
		report.Fail(ctx, err)
		return report.Finish()
	}
	return result
}

func reuseInTurn(ctx context.Context, draft *session.Draft, options ReuseOptions) (event.Result, error) {
	sandbox, err := draft.Connect(ctx)
	if err != nil {
		return event.Result{}, err
	}
	turn, err := awaitTurn(ctx, draft, sandbox)
	if err != nil {
		return event.Result{}, err
	}
	defer turn.Close()

	store := draft.Env.Store
	if id := findKept(store, draft.Plan.Plan, options.Labels); id != "" {
		result, err := reuseKept(ctx, draft, id, sandbox, options)
		why, replace := errors.AsType[notReusableError](err)
		if !replace {
			return result, err
		}
		draft.Events.Notef("sandbox %s is replaced: %s", id, why)
		if err := reap.Down(ctx, draft.Env, id, reap.Options{Events: options.Events, Jobs: options.Execute.Jobs}); err != nil {
			if record, _ := store.Read(id); record.State != state.Destroyed {
				return event.Result{}, err
			}
			draft.Events.Warnf("%v", err) // a failed teardown step is no reason not to run
		}
	}
	draft.ForReuse = true
	return options.Afresh(), nil
}

// awaitTurn keeps two runs from making a sandbox each, or from replacing the one that the other is about to use.
func awaitTurn(ctx context.Context, draft *session.Draft, sandbox runners.Sandbox) (runners.Lock, error) {
	p := draft.Plan
	ctx, cancel := fault.WithTimeout(ctx, p.Timeout, "constraints.timeout")
	defer cancel()
	name := fmt.Sprintf("reuse-%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", draft.Env.Store.Root, p.Dir, p.Profile)))
	turn, err := runners.AwaitLock(ctx, sandbox.Machine(), name, func() {
		draft.Events.Notef("waiting for its turn: another run is using the sandbox of profile %s", p.Profile)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the sandbox of profile %s: %w", p.Profile, err)
	}
	return turn, nil
}

// findKept returns the id of the sandbox that was reused last, or else of the newest, or nothing.
func findKept(store state.Store, p *plan.Plan, labels map[string]string) string {
	ids, _ := store.Live() // the run itself will report a state folder that cannot be used
	var best state.Record
	var bestReused bool
	for _, id := range ids {
		record, err := store.Read(id)
		if err != nil || !record.Kept || record.State == state.Destroyed ||
			record.Dir != p.Dir || record.Profile != p.Profile || !maps.Equal(record.Labels, labels) {
			continue
		}
		m, err := readMemory(memoryPath(store, id))
		if errors.Is(err, os.ErrNotExist) || m.Format > memoryFormat {
			continue // it was restored from a snapshot, or another release made it
		}
		if m.Reused && !bestReused || m.Reused == bestReused && record.CreatedAt.After(best.CreatedAt) {
			best, bestReused = record, m.Reused
		}
	}
	return best.ID
}

// reuseKept returns an error only if it has begun no round.
func reuseKept(ctx context.Context, draft *session.Draft, id string, sandbox runners.Sandbox, options ReuseOptions) (event.Result, error) {
	recorded, err := draft.Load(id)
	if err != nil {
		return event.Result{}, notReusableError(err.Error())
	}
	defer recorded.Handle.Close()
	if err := recorded.Handle.Own(ctx); err != nil {
		return event.Result{}, err
	}
	m, err := readMemory(memoryPath(draft.Env.Store, id))
	if err != nil {
		return event.Result{}, notReusableError(err.Error())
	}
	if why := whyNotReusable(recorded, m, draft, sandbox); why != "" {
		return event.Result{}, why
	}
	if recorded.Handle.Record().Lapsed() { // exec is not to refuse it while the steps run
		err := recorded.Handle.Update(ctx, func(r *state.Record) error {
			r.Keep(draft.Plan.TTL, draft.Plan.MaxTTL)
			return nil
		})
		if err != nil {
			return event.Result{}, err
		}
	}
	s, err := recorded.Open(ctx)
	if err != nil {
		return event.Result{}, err
	}
	owned := launch.Resume(s)
	defer owned.Close()
	recorder, err := catchUp(ctx, owned, m, draft.Plan.Plan)
	if err != nil {
		return event.Result{}, err
	}
	return recorder.run(ctx, options.Execute), nil
}

// whyNotReusable is empty if redoing operations can turn a kept sandbox into what the draft would make.
func whyNotReusable(kept *session.Recorded, m memory, draft *session.Draft, sandbox runners.Sandbox) notReusableError {
	record, engine := kept.Handle.Record(), sandbox.Capabilities().Engine
	switch {
	case m.Busy:
		return "the last run in it was cut short"
	case record.State == state.Expired || time.Since(record.CreatedAt) >= draft.Plan.MaxTTL:
		return "it has reached the end of its life (constraints.max_ttl)"
	case record.Lapsed() && sandbox.Capabilities().Lease != nil:
		return "it has expired, and is being removed"
	case record.TeardownRan || record.State == state.Destroying || record.State == state.Destroyed:
		return "its teardown has begun"
	case m.Secrets != draft.Secrets.Digest(record.ID):
		return "a secret has changed"
	case engine != nil && engine.Endpoint != record.Endpoint:
		return "it is not on the engine that this run uses"
	case !redo.CanBecome(kept.Plan.Plan, draft.Plan.Plan):
		return "its runner, workspace or limits have changed, or a provision step is gone"
	case m.hasUnreachable():
		return "only the run that started its processes can reach them, as when they are confined"
	}
	return ""
}

// run redoes what is stale, runs every validate step, and keeps the sandbox.
func (r *Recorder) run(ctx context.Context, options execute.Options) event.Result {
	s := r.rounds.session
	if options.Reseed {
		r.rounds.tracker.Redo(index.FindSeed, "--reseed asks for new data")
	}
	r.rounds.tracker.Revalidate("")
	due := r.rounds.tracker.Due()
	teardown := index.InStage(s.Plan.Operations, plan.Teardown)
	report := execute.BeginAgain(s.Events, s.Plan.Plan, slices.Concat(due, teardown), s.Plan.Warnings)
	options.Hooks = r.Hooks(ctx, execute.Hooks{})
	round := execute.NewRound(s, report, options)
	r.rounds.redo(ctx, round, report, due)
	round.TearDown(ctx, true)
	r.Save(ctx, report)
	return report.Finish()
}
