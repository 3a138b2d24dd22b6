package redo

import (
	"maps"
	"slices"

	"github.com/cuebox/cuebox/engine/plan"
)

// Due returns the operations to run next, in the plan's order, each with why as its cause.
// If any of them changes the stack, every validate step is among them.
func (t *Tracker) Due() []plan.Operation {
	if t.Idle() {
		return nil
	}
	for _, name := range t.plan.Watch.Reset {
		if s := t.services[name]; s != nil {
			t.reset(s, "watch.reset empties "+s.name)
		}
	}
	t.findSeedAgain()
	t.emptyRefilled()
	t.findSeedAgain()
	if i := slices.IndexFunc(t.operations, t.isStale); t.operations[i].Stage == plan.Provision {
		t.Revalidate(t.stale[t.operations[i].ID].cause)
	}
	var due []plan.Operation
	bypassed := map[string]waits{}
	for _, op := range t.operations {
		if waits := bypass(op, bypassed); t.isStale(op) {
			redone := *op
			redone.Cause, redone.Needs, redone.After = t.stale[op.ID].cause, waits.where(true), waits.where(false)
			due = append(due, redone)
		} else {
			bypassed[op.ID] = waits
		}
	}
	return due
}

// waits tells of each operation that is waited for whether it must pass, or only end.
type waits map[string]bool

// bypass returns what op waits for, with each operation that is not redone replaced
// by what that one waits for. Otherwise the two sides of a gap would run at once.
func bypass(op *plan.Operation, bypassed map[string]waits) waits {
	all := waits{}
	for i, id := range slices.Concat(op.Needs, op.After) {
		beyond, gap := bypassed[id]
		if !gap {
			beyond = waits{id: true}
		}
		for id, mustPass := range beyond {
			all[id] = all[id] || mustPass && i < len(op.Needs)
		}
	}
	return all
}

func (w waits) where(mustPass bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w)), func(id string) bool { return w[id] != mustPass })
}
