package redo

import (
	"slices"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/plan"
)

// findSeedAgain makes the lookup stale if any of what went into the seeded data is. The lookup
// then decides: the data goes back to the seed, or is made anew because an input has changed.
func (t *Tracker) findSeedAgain() {
	save := t.byID[index.SaveSeed]
	if save == nil || !t.isStale(save) {
		return
	}
	find, cause := t.byID[index.FindSeed], t.stale[save.ID].cause
	if t.stale[find.ID].depth < wiped && t.began[find.ID] {
		t.mark(find, cause, wiped)
	}
}

// sourcesOf returns the files that a step or process depends on. Those of the seed stand for what makes it.
func (t *Tracker) sourcesOf(op *plan.Operation, own []string) []string {
	if find := t.byID[index.FindSeed]; len(own) == 0 && find != nil && slices.Contains(find.Seed.Skipped, op.ID) {
		return find.Seed.Sources
	}
	return own
}
