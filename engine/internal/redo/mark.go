package redo

import (
	"slices"

	"github.com/cuebox/cuebox/engine/plan"
)

type staleness struct {
	cause string
	depth depth
}

// depth is how much is lost by redoing an operation, and so how much else must be redone.
type depth int

const (
	// rerun loses only memory: services that depend on it restart, and provision steps stand.
	rerun depth = iota + 1
	// wiped loses data too, so the provision steps downstream are redone.
	wiped
	// reconfigured also replaces the services downstream.
	reconfigured
)

func (t *Tracker) isStale(op *plan.Operation) bool { return t.stale[op.ID].depth > 0 }

// mark makes an operation stale, with all that follows from it. It goes on from an
// operation only when that gets deeper, so no edge is followed more than once for each depth.
func (t *Tracker) mark(op *plan.Operation, cause string, d depth) {
	known := t.stale[op.ID].depth
	t.stale[op.ID] = staleness{cause, max(known, d)}
	if known >= d {
		return
	}
	if op.Create != nil && t.synced[op.Create.Service] {
		// The image must catch up with the files that only the old container had.
		delete(t.synced, op.Create.Service)
		t.markAll(t.suppliers(t.serviceOf(op), plan.KindBuild), cause, wiped)
	}
	for _, dependant := range t.dependants[op.ID] {
		t.propagate(op, dependant, cause, d)
	}
}

func (t *Tracker) markAll(operations []*plan.Operation, cause string, d depth) {
	for _, op := range operations {
		t.mark(op, cause, d)
	}
}

// propagate passes the staleness of one operation on to one that needs it.
func (t *Tracker) propagate(from, to *plan.Operation, cause string, d depth) {
	s := t.serviceOf(to)
	switch {
	case s != nil && from.Step != nil:
		// All that a service can see of an earlier step is what it wrote to the workspace.
		// A live one restarts too: the step may put a new folder in the place of the one that is mounted.
		if len(s.binds) > 0 {
			t.restart(s, cause, rerun)
		}
	case s != nil && (from.Ready != nil || from.Start != nil || from.Process != nil):
		t.restart(s, cause, d) // it may hold the address of what it depends on, or have filled it
	case to.Start != nil, to.Ready != nil:
		t.mark(to, cause, d)
	case to.Step != nil && from.Ready != nil && d == rerun: // what it put into the service is still there
	case to.Volume != nil: // it only waits for the step, and keeps its data
	case to.Step != nil, to.Process != nil, from.Step != nil:
		t.mark(to, cause, wiped)
	default:
		t.mark(to, cause, max(d, wiped))
	}
}

// restart stops and starts a service, or replaces it where that will not do.
func (t *Tracker) restart(s *service, cause string, d depth) {
	if d == reconfigured || !s.restartable {
		t.markAll(s.creates, cause, max(d, wiped))
	} else {
		t.markAll(s.starts, cause, d)
	}
}

// rebuild builds a service's image again, if it has one of its own, and replaces it.
func (t *Tracker) rebuild(s *service, cause string) {
	t.markAll(slices.Concat(t.suppliers(s, plan.KindBuild), s.creates), cause, wiped)
}

// reset gives a service new containers and empty volumes.
func (t *Tracker) reset(s *service, cause string) {
	for _, op := range slices.Concat(t.suppliers(s, plan.KindVolume), s.creates) {
		if !t.isStale(op) && (op.Volume == nil || !op.Volume.External) {
			t.mark(op, cause, wiped)
		}
	}
}
