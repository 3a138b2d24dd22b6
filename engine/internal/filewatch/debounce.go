package filewatch

import "time"

const (
	// saveQuiet is how long the tree must be quiet after a lone save, which touches up to savePaths paths.
	saveQuiet = 15 * time.Millisecond
	savePaths = 4
	// Each further path makes a storm likelier, and adds quietPerPath up to stormQuiet.
	quietPerPath = 3 * time.Millisecond
	stormQuiet   = 300 * time.Millisecond
	// maxRepeats is how long changes to the same paths can hold a batch back.
	maxRepeats = 500 * time.Millisecond
	// maxWait is how long anything can.
	maxWait = 10 * time.Second
)

// debounce collects changes and says when they are due. The zero value is empty.
type debounce struct {
	// paths tells of each changed path whether it existed before the first change.
	paths map[string]bool
	lost  bool

	first, last, lastNew, postponed time.Time
}

func (d *debounce) active() bool { return !d.first.IsZero() }

func (d *debounce) add(path string, existed bool, now time.Time) {
	d.touch(now)
	if _, seen := d.paths[path]; !seen {
		d.paths[path], d.lastNew = existed, now
	}
}

// addUnknown records that there were changes to unknown paths.
func (d *debounce) addUnknown(now time.Time) {
	d.touch(now)
	d.lost, d.lastNew = true, now
}

func (d *debounce) touch(now time.Time) {
	if !d.active() {
		d.first, d.paths = now, map[string]bool{}
	}
	d.last = now
}

// postpone asks for a little more time, and reports whether there is any left.
func (d *debounce) postpone(now time.Time) bool {
	d.postponed = now.Add(saveQuiet)
	return now.Sub(d.first) < maxWait
}

func (d *debounce) due() time.Time {
	quiet := min(saveQuiet+time.Duration(max(len(d.paths)-savePaths, 0))*quietPerPath, stormQuiet)
	if d.lost {
		quiet = stormQuiet
	}
	wait := min(d.last.Sub(d.first)+quiet, d.lastNew.Sub(d.first)+maxRepeats)
	return d.first.Add(min(max(wait, d.postponed.Sub(d.first)), maxWait))
}
