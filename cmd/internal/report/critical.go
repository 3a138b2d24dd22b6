package report

import (
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// criticalPath returns the ids of the operations that decided how long a run took:
// the last to end, the last to end of those that it waited for, and so on.
func criticalPath(outcomes []event.Outcome) map[string]bool {
	path := map[string]bool{}
	lastOf := func(among func(event.Outcome) bool) (last *event.Outcome) {
		for i, o := range outcomes {
			if !o.Started.IsZero() && !path[o.ID] && among(o) && (last == nil || ended(o).After(ended(*last))) {
				last = &outcomes[i]
			}
		}
		return last
	}
	for at := lastOf(func(event.Outcome) bool { return true }); at != nil; {
		path[at.ID] = true
		before := lastOf(func(o event.Outcome) bool { return slices.Contains(at.After, o.ID) })
		if before == nil { // It waited for its stage, or for its turn.
			before = lastOf(func(o event.Outcome) bool { return !ended(o).After(at.Started) })
		}
		at = before
	}
	return path
}

func ended(o event.Outcome) time.Time { return o.Started.Add(o.Duration) }
