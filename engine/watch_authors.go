package engine

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

const (
	// clockTick is how far the time on a file may lag behind the moment of its writing.
	clockTick = 20 * time.Millisecond
	// echoPause is how long nothing runs before a round's possible output is taken for an edit.
	// Whoever else keeps writing those files shows themselves meanwhile.
	echoPause = 600 * time.Millisecond
)

// authors tells the user's edits from what steps write, where both write to the checkout.
// A nil one takes every change for an edit.
type authors struct {
	dir    string
	echoes *redo.Echoes
	notef  func(string, ...any)
	// outputs holds what was taken for output since the latest round began.
	outputs []string

	// These describe the latest round. ended is zero while it runs.
	began, ended time.Time
	finished     bool
}

// authorsAfter takes over from those of the sandbox before this one, which may be nil.
func (s *sandbox) authorsAfter(earlier *authors) *authors {
	if s.plan.Workspace.Strategy != workspace.None {
		return nil
	} else if earlier != nil {
		earlier.notef = s.notef
		return earlier
	}
	existing := map[string]bool{}
	for file := range filesUnder(s.plan.Dir, ".") {
		existing[file] = true
	}
	return &authors{dir: s.plan.Dir, echoes: redo.NewEchoes(existing), notef: s.notef}
}

func (a *authors) roundBegan() {
	if a != nil {
		a.echoes.NextRound(a.finished)
		a.began, a.ended = time.Now(), time.Time{}
	}
}

// stamp returns the time, once every file that is written from now on will bear a later one.
func (a *authors) stamp() time.Time {
	now := time.Now()
	if a != nil {
		time.Sleep(clockTick)
	}
	return now
}

func (a *authors) roundEnded(at time.Time, finished bool) {
	if a != nil {
		a.ended, a.finished = at, finished
	}
}

// sift sets aside what is taken for output. Of the other edits, the urgent ones are those that may cancel a round.
func (a *authors) sift(changed []string) (edits, urgent []string) {
	if a == nil {
		return changed, changed
	}
	var outputs []string
	for _, file := range changed {
		switch {
		case !a.duringRound(file):
			a.echoes.Between(file)
			edits, urgent = append(edits, file), append(urgent, file)
		case !a.echoes.IsOutput(file):
			a.echoes.During(file)
			if edits = append(edits, file); a.ended.IsZero() && a.echoes.Familiar(file) {
				urgent = append(urgent, file)
			}
		default:
			if _, told := slices.BinarySearch(a.outputs, file); !told {
				outputs = append(outputs, file)
			}
		}
	}
	if len(outputs) > 0 {
		a.outputs = merge(a.outputs, outputs)
		a.notef("%s, which is taken for a step's output and waits for the next round; if it is one, add it to watch.ignore", redo.Describe(outputs))
	}
	return edits, urgent
}

// takeOutputs hands over what was set aside. Some of it may have been the user's after all.
func (a *authors) takeOutputs() (outputs []string) {
	if a != nil {
		outputs, a.outputs = a.outputs, nil
	}
	return outputs
}

// duringRound goes by when the file changed, since news of a round's last writes arrives after its end.
func (a *authors) duringRound(file string) bool {
	if a.ended.IsZero() {
		return true
	}
	changed := changeTime(filepath.Join(a.dir, file))
	return changed.After(a.began.Add(-clockTick)) && !changed.After(a.ended)
}

// changeTime is one that no program can set, unlike the time of modification. A removed file has that of its folder.
func changeTime(file string) time.Time {
	dir := filepath.Dir(file)
	if info, err := os.Lstat(file); err == nil {
		return time.Unix(0, mirror.StampOf(dir, info).Changed)
	} else if dir == file {
		return time.Time{}
	}
	return changeTime(dir)
}
