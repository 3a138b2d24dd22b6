// Package redo works out which operations of a warm sandbox a change has made stale, and why.
//
// It is pure. Its aim is that, once the stale operations are redone, the sandbox
// is as a fresh run would have made it, data that tests left in services aside.
package redo

import (
	"slices"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

// Tracker remembers which operations of a plan have yet to pass.
type Tracker struct {
	*lookup
	stale map[string]staleness
	// synced holds the services whose containers have files that their image lacks.
	synced map[string]bool
	// began holds the operations that have run, or begun to.
	began map[string]bool
}

// New returns a tracker for a sandbox in which nothing has run.
func New(p *plan.Plan) *Tracker {
	t := &Tracker{lookup: newLookup(p), stale: map[string]staleness{}, synced: map[string]bool{}, began: map[string]bool{}}
	for _, op := range t.operations {
		t.stale[op.ID] = staleness{op.Cause, rerun}
	}
	return t
}

// Idle reports whether every operation has passed.
func (t *Tracker) Idle() bool { return len(t.stale) == 0 }

// Revalidate makes every validate step stale.
func (t *Tracker) Revalidate(cause string) {
	for _, op := range t.operations {
		if op.Stage == plan.Validate && !t.isStale(op) {
			t.mark(op, cause, rerun)
		}
	}
}

// Died makes a service, one of its replicas, or a process start afresh.
func (t *Tracker) Died(name, cause string) {
	if s := t.services[name]; s != nil {
		t.markAll(s.creates, cause, wiped)
	}
	t.markAll(t.named(name, plan.KindCreate, plan.KindProcess), cause, wiped)
}

// Restart makes a service stop and start again.
func (t *Tracker) Restart(service, cause string) { t.restart(t.services[service], cause, rerun) }

// Record notes how a round went.
func (t *Tracker) Record(result event.Result) {
	for _, outcome := range result.Outcomes {
		t.began[outcome.ID] = t.began[outcome.ID] || !outcome.Started.IsZero()
		// A step's pass does not count if the stack broke under it.
		counts := outcome.Stage != string(plan.Validate) || result.Verdict != event.Error
		// Only the wait for an optional service is skipped after it began, and a run goes on without it.
		waived := outcome.Status == event.StatusSkipped && !outcome.Started.IsZero()
		if outcome.Status == event.StatusPassed && counts || waived {
			delete(t.stale, outcome.ID)
		}
	}
	for _, outcome := range result.Outcomes {
		if op := t.byID[outcome.ID]; op != nil && t.isStale(op) {
			t.retry(op, outcome.Status)
		}
	}
}

// retry marks an operation that is still owed, and whatever it may have left half done.
func (t *Tracker) retry(op *plan.Operation, status event.Status) {
	cause := "it did not finish last time"
	if status == event.StatusFailed {
		cause = "it failed last time"
	} else if op.Stage == plan.Provision && status != event.StatusCancelled {
		return // It never had its turn, or is owed again, for a cause that still stands.
	}
	t.mark(op, cause, rerun)
	switch {
	case op.Start != nil, op.Ready != nil && status == event.StatusFailed:
		t.Died(op.Name, op.Name+" did not come up last time")
	case op.Step != nil && op.Stage == plan.Provision && t.inside[op.Step.Container] != nil:
		t.markAll(t.inside[op.Step.Container].creates, op.Name+" may have left its data incomplete", wiped)
	}
}

// Replan moves on to a new plan for the same sandbox, and returns the old one's
// operations that it drops or changes. cause names what was edited.
func (t *Tracker) Replan(next *plan.Plan, cause string) (outdated []plan.Operation) {
	old := t.lookup
	t.lookup = newLookup(next)
	for _, was := range old.operations {
		if now := t.byID[was.ID]; now == nil || now.Digest != was.Digest {
			outdated = append(outdated, *was)
		}
	}
	// What was stale may have dependants that it did not have before, so it is marked anew.
	owed := t.stale
	t.stale = map[string]staleness{}
	for _, op := range t.operations {
		if staleness, ok := owed[op.ID]; ok {
			t.mark(op, staleness.cause, staleness.depth)
		}
	}
	for _, op := range t.operations {
		t.compare(old.byID[op.ID], op, cause)
	}
	// A step may have passed only thanks to something that is now gone.
	if next.Timeout < old.plan.Timeout || slices.ContainsFunc(outdated, func(op plan.Operation) bool { return t.byID[op.ID] == nil }) {
		t.Revalidate(cause)
	}
	return outdated
}

// compare marks an operation that differs from the old plan's. was is nil for a new one.
func (t *Tracker) compare(was, op *plan.Operation, cause string) {
	changed := was == nil || was.Digest != op.Digest
	reordered := !changed && (!slices.Equal(was.Needs, op.Needs) || !slices.Equal(was.After, op.After))
	switch {
	case changed && op.Start != nil:
		t.markAll(t.serviceOf(op).creates, cause, reconfigured)
	case changed && op.Ready != nil, reordered && op.Step != nil:
		t.mark(op, cause, rerun)
	case changed && op.Process != nil, reordered && op.Process != nil:
		t.mark(op, cause, wiped)
	case changed:
		t.mark(op, cause, reconfigured)
	case reordered && op.Start != nil:
		t.restart(t.serviceOf(op), cause, rerun)
	}
}
