package engine

import (
	"os"
	"path/filepath"
	"time"

	"github.com/cuebox/cuebox/engine/internal/redo"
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
	told   bool

	// These describe the latest round. ended is zero while it runs.
	began, ended time.Time
	finished     bool
}

func (s *sandbox) newAuthors() *authors {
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

// sift drops the output of steps, and reports whether the rest could all be output as well.
func (a *authors) sift(changed []string) (edits []string, doubtful bool) {
	if a == nil {
		return changed, false
	}
	doubtful = true
	for _, file := range changed {
		switch {
		case !a.duringRound(file):
			a.echoes.Between(file)
			edits, doubtful = append(edits, file), false
		case !a.echoes.IsOutput(file):
			a.echoes.During(file)
			edits, doubtful = append(edits, file), doubtful && (!a.ended.IsZero() || !a.echoes.Familiar(file))
		case !a.told || a.echoes.Familiar(file):
			a.told = true
			a.notef("%s is taken for a step's output, and starts no round; to be sure of that, add it to watch.ignore", file)
		}
	}
	return edits, doubtful
}

// duringRound goes by the file's own time, since news of a round's last writes arrives after its end.
func (a *authors) duringRound(file string) bool {
	if a.ended.IsZero() {
		return true
	}
	info, err := os.Lstat(filepath.Join(a.dir, file))
	if err != nil {
		return !a.echoes.Familiar(file)
	}
	return info.ModTime().After(a.began.Add(-clockTick)) && !info.ModTime().After(a.ended)
}
