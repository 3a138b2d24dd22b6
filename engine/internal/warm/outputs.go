package warm

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// clockTick is how far the time on a file may lag behind the moment of its writing.
const clockTick = 20 * time.Millisecond

// outputs tells the user's edits from what steps write, where both write to the checkout.
// A nil one takes every change for an edit.
type outputs struct {
	dir    string
	filter *redo.OutputFilter
	notef  func(string, ...any)
	// aside holds what was taken for output since the latest round began.
	aside []string

	// These describe the latest round. ended is zero while it runs.
	began, ended time.Time
	finished     bool
}

// outputsOf returns nil unless steps write to the checkout. earlier is that of the previous sandbox, or nil.
func outputsOf(s *session.Session, earlier *outputs) *outputs {
	if s.Plan.Workspace.Strategy != workspace.None {
		return nil
	} else if earlier != nil {
		earlier.notef, earlier.aside = s.Events.Notef, nil
		return earlier
	}
	existing := map[string]bool{}
	for file := range filesUnder(s.Plan.Dir, s.Plan.Workspace.Root) {
		existing[file] = true
	}
	return &outputs{dir: s.Plan.Dir, filter: redo.NewOutputFilter(existing), notef: s.Events.Notef}
}

func (o *outputs) roundBegan() {
	if o != nil {
		o.filter.NextRound(o.finished)
		o.began, o.ended = time.Now(), time.Time{}
	}
}

// stamp returns the time, once every file that is written from now on will bear a later one.
func (o *outputs) stamp() time.Time {
	now := time.Now()
	if o != nil {
		time.Sleep(clockTick)
	}
	return now
}

func (o *outputs) roundEnded(at time.Time, finished bool) {
	if o != nil {
		o.ended, o.finished = at, finished
	}
}

func (o *outputs) sift(changed []string) (edits, urgent []string) {
	if o == nil {
		return changed, changed
	}
	var found []string
	for _, file := range changed {
		switch {
		case !o.duringRound(file):
			o.filter.Between(file)
			edits, urgent = append(edits, file), append(urgent, file)
		case !o.filter.IsOutput(file):
			o.filter.During(file)
			edits = append(edits, file)
			if o.ended.IsZero() && o.filter.Familiar(file) {
				urgent = append(urgent, file)
			}
		default:
			if _, told := slices.BinarySearch(o.aside, file); !told {
				found = append(found, file)
			}
		}
	}
	if len(found) > 0 {
		o.aside = redo.Merge(o.aside, found)
		o.notef("%s, which looks like a step's output and starts no round; if it is one, add it to watch.ignore", redo.Describe(found))
	}
	return edits, urgent
}

// take hands over what was set aside. Some of it may have been the user's after all.
func (o *outputs) take() (aside []string) {
	if o != nil {
		aside, o.aside = o.aside, nil
	}
	return aside
}

// duringRound goes by when the file changed, since news of a round's last writes arrives after its end.
func (o *outputs) duringRound(file string) bool {
	if o.ended.IsZero() {
		return true
	}
	changed := mirror.ChangeTime(filepath.Join(o.dir, file))
	return changed.After(o.began.Add(-clockTick)) && !changed.After(o.ended)
}
