package engine

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// WatchOptions tunes [Engine.Watch].
type WatchOptions struct {
	Options
	// Plan reads the spec as it is now, and plans the profile.
	Plan func(context.Context) (*plan.Plan, error)
	// Poll looks at the files instead of waiting for the system's events.
	Poll bool
	// Requests, if set, brings what the user asks for meanwhile.
	Requests <-chan WatchRequest
	// Transcripts are the files that events are written to. Their changes do not count.
	Transcripts []fs.FileInfo
}

// WatchRequest is something that the user asks of watch mode.
type WatchRequest int

// The requests.
const (
	// RerunAll brings in every file, watched or not, and runs every validate step again.
	RerunAll WatchRequest = iota
	// RerunFailed runs again what has not passed.
	RerunFailed
	// ProvisionAfresh removes the sandbox and makes a new one.
	ProvisionAfresh
)

// Watch provisions a sandbox for the repository in dir, keeps it warm, and after each
// change redoes what the change touches. Every round ends with an
// [event.RunFinished]; one that a change overtook is cancelled.
//
// It returns when ctx ends, once the sandbox is removed, and with an error only if
// a sandbox could not be begun or removed.
func (e *Engine) Watch(ctx context.Context, dir string, options WatchOptions) error {
	if options.Apply {
		return errors.New("watch mode cannot apply a sandbox's changes: leave Options.Apply unset")
	}
	p, err := options.firstPlan(ctx, dir)
	for w := new(watch); p != nil && err == nil; {
		s := e.newSandbox(state.NewID(), p, options.Options)
		s.watched = true
		// What is known of restless files stays, as they may be the very reason for the new sandbox.
		w = &watch{
			sandbox: s, settings: options, tracker: redo.New(p), warnings: p.Warnings, mounts: map[string][]mount{},
			authors: w.authors, pace: w.pace,
		}
		s.options.Events = w.overhear
		err = w.run(ctx)
		p = w.successor
	}
	return err
}

// watch is watch mode over the life of one sandbox. Only the goroutine in run touches it.
//
// A change takes this way:
//
//	watch_scope.go      says what is watched
//	watch_edits.go      syncs it into the workspace, and decides when to start over
//	watch_authors.go    sets aside what steps wrote, where they write to the checkout
//	watch_plan.go       plans again, if the plan is read from it
//	watch_develop.go    carries out Compose's develop.watch rules
//	watch_mounts.go     finds the services whose mounts it has cut off
//	watch_round.go      runs what the tracker now holds to be stale
//	watch_leftovers.go  first clears away what earlier steps left
type watch struct {
	*sandbox
	settings WatchOptions
	tracker  *redo.Tracker
	files    *watchedFiles
	// authors is nil unless steps write to the checkout itself.
	authors *authors

	// These belong to the round in flight. mounts is by start operation.
	tidier tidier
	mounts map[string][]mount

	// running is the round in flight, if any.
	running *backgroundRound
	// owed is set while the last round's verdict no longer stands.
	owed bool

	// edits holds the changed files that the tracker has yet to hear of, and rested fires when it is time.
	edits  []string
	rested <-chan time.Time
	pace   redo.Pace

	// planDoubt is why the files must be planned again, and badPlan why they cannot be now.
	planDoubt string
	badPlan   error
	// outdated holds operations of earlier plans, whose products must go before the next round.
	outdated []plan.Operation
	warnings []spec.Problem
	// afresh is set once the user has asked for a new sandbox. It comes as soon as there is a successor.
	afresh    bool
	successor *plan.Plan
}

func (w *watch) run(ctx context.Context) error {
	if err := w.readSecrets(); err != nil {
		return err
	}
	defer w.close()
	err := w.live(ctx)
	if ctx.Err() != nil {
		err, w.successor = nil, nil
	}
	if w.owner == nil {
		return err
	}
	teardownErr := w.endOrderly(ctx)
	if teardownErr != nil && w.successor != nil && w.current().State == state.Destroyed {
		w.warnf("%v", teardownErr) // a failed teardown step is no reason to stop watching
		return err
	}
	return errors.Join(err, teardownErr)
}

func (w *watch) live(ctx context.Context) error {
	if err := w.establish(ctx); err != nil {
		return err
	}
	// Watching begins before the copy, so that no change can fall between the two.
	if err := w.watchFiles(ctx); err != nil {
		return err
	}
	defer func() { w.files.Close() }()
	if err := w.createWorkspace(ctx); err != nil {
		return err
	}
	defer w.stopRound()
	w.replan(ctx, "the spec changed") // the plan is older than the watcher
	w.startRound(ctx)
	for w.successor == nil && ctx.Err() == nil {
		w.attend(ctx)
	}
	return nil
}

// attend waits for one thing to happen, and deals with it.
func (w *watch) attend(ctx context.Context) {
	var (
		finished <-chan struct{}
		broke    <-chan *fault.Error = w.broke
	)
	if w.running != nil {
		finished, broke = w.running.done, nil // the round listens itself
	}
	select {
	case <-ctx.Done():
	case batch, open := <-w.files.Changes():
		if open {
			w.notice(ctx, batch)
		}
	case <-w.rested:
		w.startOver(ctx)
	case <-finished:
		w.stopRound()
		w.afterRound(ctx)
	case failure := <-broke:
		w.report(failure)
	case request, open := <-w.settings.Requests:
		if open {
			w.grant(ctx, request)
		} else {
			w.settings.Requests = nil
		}
	}
}

// overhear passes events on. Some mark the moment at which a round must look at the workspace.
func (w *watch) overhear(e event.Event) {
	switch body := e.Body.(type) {
	case event.OperationStarted:
		w.noteMounts(body.ID)
	case event.Moved:
		if body.To == string(state.Active) {
			w.tidier.noteProvisioned(w.workspace)
		}
	}
	if w.settings.Events != nil {
		w.settings.Events(e)
	}
}

func (w *watch) grant(ctx context.Context, request WatchRequest) {
	const cause = "you asked"
	w.stopRound()
	var paths []string
	if request == RerunAll {
		w.tracker.Revalidate(cause)
		paths = []string{"."} // with what is not watched, such as node_modules
	}
	if w.afresh = w.afresh || request == ProvisionAfresh; w.afresh || w.badPlan != nil {
		w.planDoubt = cause
	}
	w.bringIn(ctx, paths)
	w.startOver(ctx)
}

// report gives the verdict on a fault that leaves nothing to run until the next change.
func (w *watch) report(failure *fault.Error) {
	r := w.newRound(nil)
	r.begin(nil)
	r.fail(event.Error, failure.Failure)
	r.finish()
	w.owed = true
}
