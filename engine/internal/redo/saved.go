package redo

import (
	"maps"
	"slices"

	"github.com/cuebox/cuebox/engine/plan"
)

// Saved is all that a tracker knows besides its plan. It is stored.
type Saved struct {
	Owed   map[string]Owed `json:"owed,omitempty"`
	Synced []string        `json:"synced,omitempty"`
	Began  []string        `json:"began,omitempty"`
}

// Owed is why an operation has yet to pass.
type Owed struct {
	Cause string `json:"cause"`
	// Depth is one of the values of depth, which therefore never change.
	Depth int `json:"depth"`
}

// Save returns what [Resume] takes.
func (t *Tracker) Save() Saved {
	saved := Saved{Owed: map[string]Owed{}, Synced: slices.Sorted(maps.Keys(t.synced))}
	for id, stale := range t.stale {
		saved.Owed[id] = Owed{stale.cause, int(stale.depth)}
	}
	saved.Began = slices.DeleteFunc(slices.Sorted(maps.Keys(t.began)), func(id string) bool { return !t.began[id] })
	return saved
}

// Resume returns the tracker that was saved with this plan.
func Resume(p *plan.Plan, saved Saved) *Tracker {
	t := New(p)
	clear(t.stale)
	for id, owed := range saved.Owed {
		if t.byID[id] != nil {
			t.stale[id] = staleness{owed.Cause, max(rerun, depth(owed.Depth))}
		}
	}
	for _, service := range saved.Synced {
		t.synced[service] = true
	}
	for _, id := range saved.Began {
		t.began[id] = true
	}
	return t
}

// Redo makes an operation stale, if the plan has it.
func (t *Tracker) Redo(id, cause string) {
	if op := t.byID[id]; op != nil {
		t.mark(op, cause, wiped)
	}
}

// RedoCommands makes every provision step and process stale.
func (t *Tracker) RedoCommands(cause string) {
	for _, op := range t.operations {
		if op.Stage == plan.Provision && (op.Step != nil || op.Process != nil) {
			t.mark(op, cause, wiped)
		}
	}
}
