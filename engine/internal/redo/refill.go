package redo

import (
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/plan"
)

// emptyRefilled resets all that a job or provision step may have filled, before that runs again.
// Otherwise it would meet its earlier data: an edited migration would be skipped, and a seed doubled.
func (t *Tracker) emptyRefilled() {
	due := maps.Clone(t.stale)
	// A reset makes others run again that filled the same service, and they may have filled more.
	for stale := 0; stale != len(t.stale); {
		stale = len(t.stale)
		for _, op := range t.operations {
			if t.isStale(op) && t.began[op.ID] && t.fills(op) {
				cause, _, _ := strings.Cut(t.stale[op.ID].cause, ", so ")
				t.emptyBefore(op, cause+", so "+op.Name+" starts on empty data", map[string]bool{})
			}
		}
	}
	for id, was := range due { // what was due already keeps its own cause
		t.stale[id] = staleness{was.cause, t.stale[id].depth}
	}
}

// fills reports whether an operation is a provision step, or starts a job.
func (x *lookup) fills(op *plan.Operation) bool {
	if op.Start == nil {
		return op.Step != nil && op.Stage == plan.Provision
	}
	return slices.ContainsFunc(x.named(op.Start.Service, plan.KindReady), func(ready *plan.Operation) bool { return ready.Ready.Job })
}

// emptyBefore resets the services, volumes and processes that op needs, directly or not.
func (t *Tracker) emptyBefore(op *plan.Operation, cause string, seen map[string]bool) {
	for _, id := range op.Needs {
		need := t.byID[id]
		if seen[id] {
			continue
		}
		seen[id] = true
		holdsData := need.Create != nil || need.Process != nil || need.Volume != nil && !need.Volume.External
		if holdsData && !t.isStale(need) {
			t.mark(need, cause, wiped)
		}
		t.emptyBefore(need, cause, seen)
	}
}
