package redo

const (
	// enoughStrikes is how many finished rounds must have changed a file before it is taken for output.
	enoughStrikes = 2
	// longestChain ends the reruns that files with ever new, unlike names would cause.
	longestChain = 5
)

// Echoes tells the files that steps write from those that the user does, where
// both write to the checkout itself. No system says who wrote a file, so it goes by
// habit: a step's output changes during round after round, and never in between.
// Until it is sure it says "the user", since a lost edit is worse than a needless rerun.
type Echoes struct {
	// familiar holds the files that were there at first or have changed between rounds.
	// They are judged one by one, and all others by the shape of their names.
	familiar map[string]bool
	// suspects have changed during the latest round.
	suspects map[string]bool
	strikes  map[string]int
	// chain counts the finished rounds with suspects since the user's last edit.
	chain int
}

// NewEchoes takes the files that are there before any step has run.
func NewEchoes(existing map[string]bool) *Echoes {
	return &Echoes{familiar: existing, suspects: map[string]bool{}, strikes: map[string]int{}}
}

// Familiar reports whether a file is more likely the user's than a step's.
func (e *Echoes) Familiar(file string) bool { return e.familiar[file] }

// IsOutput reports whether a change to this file during a round is taken for that round's doing.
func (e *Echoes) IsOutput(file string) bool {
	return e.strikes[e.key(file)] >= enoughStrikes || !e.familiar[file] && e.chain >= longestChain
}

// During notes that a file changed while the latest round ran.
func (e *Echoes) During(file string) { e.suspects[e.key(file)] = true }

// Between notes that a file changed while nothing ran, so that it is the user's.
func (e *Echoes) Between(file string) {
	e.familiar[file], e.chain = true, 0
	delete(e.strikes, file)
	delete(e.suspects, file)
}

// NextRound closes the latest round. One that was cancelled proves nothing: the user's edits cancel rounds too.
func (e *Echoes) NextRound(latestFinished bool) {
	if latestFinished {
		for key := range e.suspects {
			e.strikes[key]++
		}
		e.chain += min(len(e.suspects), 1)
	}
	clear(e.suspects)
}

func (e *Echoes) key(file string) string {
	if e.familiar[file] {
		return file
	}
	return shape(file)
}
