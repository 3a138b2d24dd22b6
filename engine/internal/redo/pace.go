package redo

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
)

// freeCancels is how many rounds in a row the same files may cancel at once.
const freeCancels = 3

// Pace keeps files that never stop changing from cancelling every round. The zero value is ready to use.
type Pace struct {
	cancels  int
	restless map[string]bool
}

// Rest returns how long these files must stay as they are before they may cancel the round in flight.
// It doubles with each round that they do cancel, so that in the end one gets through.
func (p *Pace) Rest(files []string) time.Duration {
	if p.cancels < freeCancels || slices.ContainsFunc(files, func(file string) bool { return !p.restless[shape(file)] }) {
		return 0
	}
	return time.Second << min(p.cancels-freeCancels, 12)
}

// NoteCancel notes that a change to these files has cancelled a round.
func (p *Pace) NoteCancel(files []string) {
	restless := map[string]bool{} // copies of a Pace share the old map
	maps.Copy(restless, p.restless)
	for _, file := range files {
		restless[shape(file)] = true
	}
	p.cancels, p.restless = p.cancels+1, restless
}

// shape drops the words that hold a digit, so that run-17/a3f9.log is like run-18/07bc.log.
func shape(file string) string {
	words := strings.FieldsFunc(file, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return "/" + strings.Join(filter(words, func(word string) bool { return !strings.ContainsFunc(word, unicode.IsDigit) }), " ")
}
