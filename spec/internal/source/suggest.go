package source

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Beyond these a suggestion costs more than it is worth.
const (
	maxWord       = 100
	maxCandidates = 1000
)

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates []string) string {
	if len(word) > maxWord || len(candidates) > maxCandidates {
		return ""
	}
	word = strings.ToLower(word)
	nearest, least := "", min(1+len(word)/4, 3)+1
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap >= least || -gap >= least {
			continue
		}
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if distance == 2 && swapped(word, lower) {
			distance = 1
		}
		if distance < least && distance < len(word) {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// swapped reports whether a is b with two neighbouring letters exchanged.
func swapped(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// Suggest returns the fix for an unknown word: the nearest candidate, or else all of them.
func Suggest(word string, candidates []string) string {
	if near := Nearest(word, candidates); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(candidates) == 0 {
		return ""
	}
	return "choose from: " + List(candidates)
}

// List joins names, and cuts a long list short.
func List(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
