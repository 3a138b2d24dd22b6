package redo

const (
	// enoughStrikes is how many finished rounds must have changed a file before it is taken for output.
	enoughStrikes = 2
	// longestChain ends the reruns that files with ever new, unlike names would cause.
	longestChain = 5
)

// OutputFilter tells the files that steps write from those that the user does, where
// both write to the checkout itself. No system says who wrote a file, so it goes by
// the pattern: a step's output changes during round after round, and never in between.
// Until it is sure it says "the user", since a lost edit is worse than a needless rerun.
type OutputFilter struct {
	// familiar holds the files that were there at first or have changed between rounds.
	// They are judged one by one, and all others by the shape of their names.
	familiar map[string]bool
	// suspects have changed during the latest round.
	suspects map[string]bool
	strikes  map[string]int
	// chain counts the finished rounds with suspects since the user's last edit.
	chain int
}

// NewOutputFilter takes the files that are there before any step has run.
func NewOutputFilter(existing map[string]bool) *OutputFilter {
	return &OutputFilter{familiar: existing, suspects: map[string]bool{}, strikes: map[string]int{}}
}

// Familiar reports whether a file is more likely the user's than a step's.
func (f *OutputFilter) Familiar(file string) bool { return f.familiar[file] }

// IsOutput reports whether a change to this file during a round is taken for that round's doing.
func (f *OutputFilter) IsOutput(file string) bool {
	return f.strikes[f.key(file)] >= enoughStrikes || !f.familiar[file] && f.chain >= longestChain
}

// During notes that a file changed while the latest round ran.
func (f *OutputFilter) During(file string) { f.suspects[f.key(file)] = true }

// Between notes that a file changed while nothing ran, so that it is the user's.
func (f *OutputFilter) Between(file string) {
	f.familiar[file], f.chain = true, 0
	delete(f.strikes, file)
	delete(f.suspects, file)
}

// NextRound closes the latest round. One that was cancelled proves nothing: the user's edits cancel rounds too.
func (f *OutputFilter) NextRound(latestFinished bool) {
	if latestFinished {
		for key := range f.suspects {
			f.strikes[key]++
		}
		f.chain += min(len(f.suspects), 1)
	}
	clear(f.suspects)
}

func (f *OutputFilter) key(file string) string {
	if f.familiar[file] {
		return file
	}
	return shape(file)
}
