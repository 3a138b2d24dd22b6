// Package redo works out which operations of a warm sandbox a change has made stale, and why.
//
// It is pure. Its aim is that, once the stale operations are redone, the sandbox
// is as a fresh run would have made it, data that tests left in services aside.
package redo

import (
	"slices"

	"github.com/cuebox/cuebox/engine/plan"
)

// Tracker remembers which operations of a plan have yet to pass.
type Tracker struct {
	plan       *plan.Plan
	byID       map[string]*plan.Operation
	dependants map[string][]*plan.Operation
	stale      map[string]staleness
	// synced holds the services whose containers have files that their image lacks.
	synced map[string]bool
}

type staleness struct {
	cause string
	reach reach
}

// reach is how far the redoing of an operation carries to what depends on it.
type reach int

const (
	// restart: a service lost only its memory. Its dependants restart, and its provision steps stand.
	restart reach = iota + 1
	// replace: a service lost its files too. Its dependants restart, and its provision steps are redone.
	replace
	// reconfigure: as replace, and its dependants are replaced too.
	reconfigure
)

// New returns a tracker for a sandbox in which nothing has run.
func New(p *plan.Plan) *Tracker {
	t := &Tracker{stale: map[string]staleness{}, synced: map[string]bool{}}
	t.index(p)
	for _, op := range t.byID {
		t.stale[op.ID] = staleness{op.Cause, restart}
	}
	return t
}

func (t *Tracker) index(p *plan.Plan) {
	t.plan, t.byID, t.dependants = p, map[string]*plan.Operation{}, map[string][]*plan.Operation{}
	for _, op := range t.where(func(*plan.Operation) bool { return true }) {
		t.byID[op.ID] = op
		for _, need := range op.Needs {
			t.dependants[need] = append(t.dependants[need], op)
		}
	}
}

// where returns, in order, the operations before teardown for which test is true.
func (t *Tracker) where(test func(*plan.Operation) bool) []*plan.Operation {
	var found []*plan.Operation
	for i := range t.plan.Operations {
		if op := &t.plan.Operations[i]; op.Stage != plan.Teardown && test(op) {
			found = append(found, op)
		}
	}
	return found
}

// Idle reports whether every operation has passed.
func (t *Tracker) Idle() bool { return len(t.stale) == 0 }

// Due returns the operations to run next, in the plan's order, each with why as its cause.
// If any of them changes the stack, every validate step is among them.
func (t *Tracker) Due() []plan.Operation {
	isStale := func(op *plan.Operation) bool { return t.stale[op.ID].reach > 0 }
	if !t.Idle() {
		for _, service := range t.plan.Watch.Reset {
			t.reset(service)
		}
	}
	if changes := t.where(func(op *plan.Operation) bool { return isStale(op) && op.Stage == plan.Provision }); len(changes) > 0 {
		t.Revalidate(t.stale[changes[0].ID].cause)
	}
	var due []plan.Operation
	for _, op := range t.where(isStale) {
		due = append(due, *op)
		due[len(due)-1].Cause = t.stale[op.ID].cause
	}
	return due
}

// Passed notes that an operation need not run again.
func (t *Tracker) Passed(id string) { delete(t.stale, id) }

// Failed notes that an operation must run again. What never became ready starts afresh.
func (t *Tracker) Failed(id string) {
	const cause = "it failed last time"
	op, ok := t.byID[id]
	if !ok {
		return
	}
	t.stale[id] = staleness{cause, restart}
	if op.Kind == plan.KindReady || op.Kind == plan.KindStart {
		t.Died(op.Name, "it was not ready last time")
	}
}

// Unfinished notes that an operation was cancelled or skipped.
func (t *Tracker) Unfinished(id string) {
	if op, ok := t.byID[id]; ok && op.Stage == plan.Validate {
		t.stale[id] = staleness{"it did not finish last time", restart}
	}
}

// Died makes a service, one of its replicas, or a process start afresh.
func (t *Tracker) Died(name, cause string) {
	t.markAll(cause, replace, func(op *plan.Operation) bool {
		return op.Create != nil && (op.Name == name || op.Create.Service == name) || op.Process != nil && op.Name == name
	})
}

// Revalidate makes every validate step stale.
func (t *Tracker) Revalidate(cause string) {
	t.markAll(cause, restart, func(op *plan.Operation) bool { return op.Stage == plan.Validate })
}

// Replan moves on to a new plan for the same sandbox, and returns the old one's
// operations that it drops or changes. cause names what was edited.
func (t *Tracker) Replan(next *plan.Plan, cause string) (outdated []plan.Operation) {
	before, old := t.plan, t.byID
	t.index(next)
	for _, op := range before.Operations {
		if now, ok := t.byID[op.ID]; op.Stage != plan.Teardown && (!ok || now.Digest != op.Digest) {
			outdated = append(outdated, op)
			delete(t.stale, op.ID)
		}
	}
	t.markAll(cause, reconfigure, func(op *plan.Operation) bool {
		was, ok := old[op.ID]
		return !ok || was.Digest != op.Digest
	})
	if !slices.Equal(before.Env, next.Env) || !slices.Equal(before.PassEnv, next.PassEnv) {
		t.markAll(cause, replace, func(op *plan.Operation) bool { return op.Step != nil || op.Process != nil })
	}
	// An operation may pass only thanks to one that is now gone.
	if len(outdated) > 0 {
		t.Revalidate(cause)
	}
	return outdated
}

func (t *Tracker) markAll(cause string, how reach, test func(*plan.Operation) bool) {
	for _, op := range t.where(test) {
		t.mark(op, cause, how)
	}
}

func (t *Tracker) mark(op *plan.Operation, cause string, how reach) {
	if known := t.stale[op.ID]; known.reach > how {
		how = known.reach
	}
	if t.stale[op.ID] == (staleness{cause, how}) {
		return
	}
	t.stale[op.ID] = staleness{cause, how}
	if op.Create != nil && t.synced[op.Create.Service] {
		// Its image must catch up with the files that only the old container had.
		delete(t.synced, op.Create.Service)
		t.rebuild(op.Create.Service, cause)
	}
	for _, dependant := range t.dependants[op.ID] {
		t.carry(op, dependant, cause, how)
	}
}

// carry passes the staleness of one operation on to one that needs it.
func (t *Tracker) carry(from, to *plan.Operation, cause string, how reach) {
	service := serviceOf(to)
	switch {
	case from.Step != nil && service != "":
		// All that a service can see of an earlier step is what it wrote to the workspace.
		if t.mountsWorkspace(service) && !slices.Contains(t.plan.Watch.Live, service) {
			t.restart(service, cause)
		}
	case from.Ready != nil && service != "" && service != from.Name:
		if how == reconfigure {
			t.markAll(cause, reconfigure, creates(service))
		} else {
			t.restart(service, cause)
		}
	case from.Start != nil && to.Start != nil && how == reconfigure:
		t.markAll(cause, reconfigure, creates(service))
	case from.Start != nil && to.Start != nil:
		t.restart(service, cause)
	case from.Ready != nil && to.Step != nil && how == restart:
	case to.Start != nil || to.Ready != nil:
		t.mark(to, cause, how)
	default:
		t.mark(to, cause, max(how, replace))
	}
}
