package redo

import (
	"strings"
	"unicode"
)

// Echoes tells the files that steps write from those that the user does, where
// both write to the checkout itself. No system says who wrote a file, so it goes by
// habit: a step's output changes during round after round, and never in between.
type Echoes struct {
	// Existed holds the files that were there before any step ran. They are given far
	// more benefit of the doubt, since a lost edit is worse than a needless rerun.
	Existed map[string]bool

	streaks map[string]streak
}

type streak struct{ lastRound, length int }

// During notes that a file changed while the given round ran, and reports whether it is taken for output.
func (e *Echoes) During(round int, file string) bool {
	key, enough := file, 5
	if !e.Existed[file] {
		key, enough = shape(file), 2
	}
	if e.streaks == nil {
		e.streaks = map[string]streak{}
	}
	s := e.streaks[key]
	if s.lastRound < round-1 && s.length < enough {
		s.length = 0
	}
	if s.lastRound != round {
		s = streak{round, s.length + 1}
	}
	e.streaks[key] = s
	return s.length >= enough
}

// Between notes that a file changed while nothing ran, so that it is the user's.
func (e *Echoes) Between(file string) {
	e.Existed[file] = true
	delete(e.streaks, file)
}

// shape drops the words that hold a digit, so that run-17/a3f9.log is like run-18/07bc.log.
func shape(file string) string {
	words := strings.FieldsFunc(file, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	var kept []string
	for _, word := range words {
		if !strings.ContainsFunc(word, unicode.IsDigit) {
			kept = append(kept, word)
		}
	}
	return "*" + strings.Join(kept, " ")
}
