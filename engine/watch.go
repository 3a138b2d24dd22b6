package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// WatchOptions tunes [Engine.Watch].
type WatchOptions struct {
	Options
	// Replan reads the spec again and plans the same profile.
	Replan func(context.Context) (*plan.Plan, error)
	// Poll looks at the files instead of waiting for the system's events.
	Poll bool
	// Requests, if set, brings what the user asks for meanwhile.
	Requests <-chan Request
}

// Request is something that the user asks of watch mode.
type Request int

// The requests.
const (
	// RerunAll runs every validate step again.
	RerunAll Request = iota
	// RerunFailed runs again what has not passed.
	RerunFailed
	// ProvisionAfresh removes the sandbox and makes a new one.
	ProvisionAfresh
)

// Watch provisions a sandbox, keeps it warm, and after each change to the
// repository redoes what the change touches. Every round ends with an
// [event.RunFinished]; one that a change overtook is cancelled.
//
// It returns when ctx ends, once the sandbox is removed, and with an error only if
// a sandbox could not be begun or removed.
func (e *Engine) Watch(ctx context.Context, p *plan.Plan, options WatchOptions) error {
	if p.Workspace.Ref != "" {
		return spec.Problems{{Field: "workspace.ref", Message: workspace.ErrPinned.Error()}}
	}
	for p != nil {
		s := e.newSandbox(state.NewID(), p, options.Options)
		s.watched = true
		w := &watch{sandbox: s, settings: options, tracker: redo.New(p), warnings: p.Warnings}
		if err := w.run(ctx); err != nil {
			return err
		}
		p = w.successor
	}
	return nil
}

// watch is watch mode over the life of one sandbox. Only the goroutine in run touches it.
type watch struct {
	*sandbox
	settings WatchOptions
	tracker  *redo.Tracker
	files    *watchedFiles

	// running is the round in flight, if any.
	running *flight
	// owed is set while the last round's verdict no longer stands.
	owed bool
	// badSpec is why the files cannot be planned now; mishap, what else the next round must report.
	badSpec, mishap error
	// outdated holds operations of earlier plans, whose products must go before the next round.
	outdated []plan.Operation
	warnings []spec.Problem
	// successor, once set, ends this sandbox in favour of a new one.
	successor *plan.Plan
}

// flight is a round that runs in the background.
type flight struct {
	cancel context.CancelFunc
	done   chan event.Result
}

func (w *watch) run(ctx context.Context) (err error) {
	if err := w.readSecrets(); err != nil {
		return err
	}
	defer w.close()
	defer func() {
		if errors.Is(err, context.Canceled) {
			err = nil
		}
		if w.owner != nil {
			err = errors.Join(err, w.endOrderly(ctx))
		}
	}()
	if err := w.establish(ctx); err != nil {
		return err
	}
	// Watching begins before the copy, so that no change can fall between the two.
	if w.files, err = w.watchFiles(ctx); err != nil {
		return err
	}
	defer func() { w.files.Close() }()
	if err := w.createWorkspace(ctx); err != nil {
		return err
	}
	defer w.land()
	w.takeOff(ctx)
	return w.loop(ctx)
}

func (w *watch) loop(ctx context.Context) error {
	for w.successor == nil {
		var done <-chan event.Result
		broke := (<-chan *fault.Error)(w.broke)
		if w.running != nil {
			done, broke = w.running.done, nil // the round listens itself
		}
		select {
		case <-ctx.Done():
			return nil
		case result := <-done:
			w.landed(result)
			w.afterRound(ctx)
		case failure := <-broke:
			w.report(failure)
		case request := <-w.settings.Requests:
			w.grant(ctx, request)
		case batch, open := <-w.files.Changes():
			if !open {
				return context.Cause(ctx)
			}
			w.notice(ctx, batch)
		}
	}
	return nil
}

func (w *watch) grant(ctx context.Context, request Request) {
	w.land()
	switch request {
	case RerunAll:
		w.tracker.Revalidate("you asked")
	case ProvisionAfresh:
		if w.replan(ctx, "you asked"); w.badSpec == nil {
			w.successor = cmp.Or(w.successor, w.plan)
			return
		}
	case RerunFailed:
	}
	w.takeOff(ctx)
}

// takeOff starts a round over all that is stale, if anything is.
func (w *watch) takeOff(ctx context.Context) {
	if w.successor != nil {
		return
	}
	if err := errors.Join(w.badSpec, w.mishap); err != nil {
		w.mishap = nil
		w.report(fault.From(err))
		return
	}
	for _, name := range w.stack.Ailing() {
		w.tracker.Died(name, name+" had died")
	}
	if w.tracker.Idle() && !w.owed {
		w.notef("nothing needs to be redone")
		return
	}
	operations := w.tracker.Due()
	if i := slices.IndexFunc(w.plan.Operations, func(op plan.Operation) bool { return op.Kind == plan.KindArtifacts }); i >= 0 {
		operations = append(operations, w.plan.Operations[i])
	}
	r := w.newRound(operations)
	r.begin(w.warnings)
	outdated := w.outdated
	w.warnings, w.outdated = nil, nil

	ctx, cancel := context.WithCancel(ctx)
	w.running = &flight{cancel, make(chan event.Result, 1)}
	w.files.roundBegan()
	go func(done chan<- event.Result) { done <- r.redo(ctx, outdated) }(w.running.done)
}

// land cancels the round in flight, if any, and waits until its processes are dead.
func (w *watch) land() {
	if w.running != nil {
		w.running.cancel()
		w.landed(<-w.running.done)
	}
}

func (w *watch) landed(result event.Result) {
	w.running.cancel()
	w.running, w.owed = nil, result.Verdict == event.Cancelled || result.Verdict == event.Error
	w.files.roundEnded()
	for _, outcome := range result.Outcomes {
		if outcome.Status == event.StatusPassed {
			w.tracker.Passed(outcome.ID)
		}
	}
	for _, outcome := range result.Outcomes {
		if outcome.Status == event.StatusFailed {
			w.tracker.Failed(outcome.ID)
		} else if outcome.Status != event.StatusPassed {
			w.tracker.Unfinished(outcome.ID)
		}
	}
}

// report gives the verdict on a fault that leaves nothing to run until the next change.
func (w *watch) report(failure *fault.Error) {
	r := w.newRound(nil)
	r.begin(nil)
	r.fail(event.Error, failure.Failure)
	r.finish()
	w.owed = true
}
