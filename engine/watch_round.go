package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// backgroundRound is a round that runs while the watch goes on listening.
type backgroundRound struct {
	*round
	tidier *tidier
	cancel context.CancelFunc
	done   chan struct{}
	// spared is set once the user has been told that a change does not cancel it.
	spared bool

	// These belong to the round until it is done. outdated is cleared once it has been removed.
	outdated []plan.Operation
	ended    time.Time
}

// startRound starts a round over all that is stale, if anything is.
func (w *watch) startRound(ctx context.Context) {
	if w.successor != nil || ctx.Err() != nil {
		return
	}
	if err := cmp.Or(w.badPlan, w.files.failure); err != nil {
		w.report(fault.From(err))
		return
	}
	for _, name := range w.stack.Ailing() {
		w.tracker.Died(name, name+" had died")
	}
	w.checkMounts()
	if w.tracker.Idle() && !w.owed {
		w.notef("nothing needs to be redone")
		return
	}
	operations := w.tracker.Due()
	if i := slices.IndexFunc(w.plan.Operations, func(op plan.Operation) bool { return op.Kind == plan.KindArtifacts }); i >= 0 {
		operations = append(operations, w.plan.Operations[i])
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &backgroundRound{round: w.newRound(operations), tidier: &w.tidier, cancel: cancel, done: make(chan struct{}), outdated: w.outdated}
	r.begin(w.warnings)
	w.running, w.warnings = r, nil
	w.authors.roundBegan()
	go func() {
		defer close(r.done)
		r.work(ctx)
		r.ended = w.authors.stamp()
		r.finish()
	}()
}

// stopRound ends the round in flight, if any, and waits until its processes are dead.
func (w *watch) stopRound() {
	r := w.running
	if r == nil {
		return
	}
	r.cancel()
	<-r.done
	verdict := r.result.Verdict
	w.running, w.outdated, w.owed = nil, r.outdated, verdict == event.Cancelled || verdict == event.Error
	w.tracker.Record(r.result)
	w.authors.roundEnded(r.ended, verdict != event.Cancelled)
}

func (r *backgroundRound) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *backgroundRound) work(ctx context.Context) {
	err := r.makeWay(ctx)
	if err == nil && len(r.unclaimed()) > 0 {
		err = r.takeClaims(ctx)
	}
	if err != nil {
		r.abandon(ctx, err)
	} else {
		r.provisionAndValidate(ctx)
	}
	r.skipRest("the sandbox was not provided", plan.Provision, plan.Validate)
	if ctx.Err() == nil {
		r.performKind(ctx, plan.KindArtifacts, evidenceTimeout)
	}
	if verdict := r.verdict(); ctx.Err() == nil && verdict != event.Passed {
		r.saveServiceLogs(ctx)
	}
	if ctx.Err() != nil {
		r.worsen(event.Cancelled) // its steps may have seen some of the new files
	}
}

// makeWay removes what the round is about to make anew, and what the plan no longer has.
// It is not cut short, so that what is left is always known.
func (r *backgroundRound) makeWay(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	going := slices.Concat(r.operations, r.outdated)
	if err := r.children.renew(ctx, going); err != nil {
		return err
	}
	r.tidier.before(r.round)
	if !r.has(plan.Provision) && len(r.outdated) == 0 {
		return nil
	}
	if r.current().State != state.Requested {
		if err := r.stack.Clear(ctx, r.clearance(going)); err != nil {
			return err
		}
	}
	for len(r.broke) > 0 {
		<-r.broke // the dead are among what is made anew
	}
	r.outdated = nil
	r.dropClaims()
	return nil
}

// clearance returns what these operations have brought about.
func (s *sandbox) clearance(going []plan.Operation) stack.Clearance {
	var clearance stack.Clearance
	remove := func(kind runners.Kind, name string) {
		clearance.Remove = append(clearance.Remove, runners.Resource{Kind: kind, ID: s.named(name), Name: s.named(name)})
	}
	goes := map[string]bool{}
	for _, op := range going {
		switch goes[op.ID] = true; {
		case op.Start != nil:
			clearance.Halt = append(clearance.Halt, s.named(op.Start.Container))
		case op.Process != nil:
			clearance.Kill = append(clearance.Kill, op.Name)
		case op.Network != nil && !op.Network.External:
			remove(runners.KindNetwork, op.Network.Name)
		case op.Volume != nil && !op.Volume.External:
			remove(runners.KindVolume, op.Volume.Name)
		}
	}
	for _, op := range s.plan.Operations {
		if op.Create != nil && !goes[op.ID] {
			clearance.Keep = append(clearance.Keep, s.named(op.Create.Container.Name))
		}
	}
	return clearance
}
