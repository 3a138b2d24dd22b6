package mask

import (
	"strings"
	"unicode"
)

// Test runners and loggers cut long values short. These lengths, in characters, say which parts are hidden.
// Shorter ones would mangle ordinary output, as a secret may well hold "postgres://" or "password".
const (
	minPart       = 16
	minRandomPart = 8 // of one word that mixes letters and digits
	// A value that is worth cutting has its first characters hidden before an ellipsis, and its last ones after.
	minCutValue = 12
	minHead     = 6
	minTail     = 4
	// partReach is how far from either end of a secret its parts are taken, which bounds the automaton.
	partReach = 1024
)

// parts lists what gives a piece of a secret away. Matches overlap, so a part of any greater length is hidden whole.
func parts(secret string) []form {
	runes := []rune(secret)
	ends := secret
	if len(runes) > 2*partReach {
		ends = string(runes[:partReach]) + "\n" + string(runes[len(runes)-partReach:])
	}
	var all []form
	for _, line := range textLines(ends) {
		all = append(all, windows([]rune(line))...)
	}
	if len(runes) < minCutValue {
		return all
	}
	for _, ellipsis := range []string{"...", "…"} {
		for n := minTail; n < min(minPart, len(runes)); n++ {
			all = append(all, form{text: ellipsis + string(runes[len(runes)-n:]), context: len(ellipsis)})
			// The ellipsis is hidden with the head, unless that is hidden anyway.
			if head := runes[:n]; n >= minHead && (n < minRandomPart || !looksRandom(string(head))) {
				all = append(all, form{text: string(head) + ellipsis})
			}
		}
	}
	return all
}

// windows lists every run of minPart characters in a line, and the shorter ones that look random.
func windows(line []rune) []form {
	var all []form
	for start := range line {
		for end := start + minRandomPart; end <= min(start+minPart, len(line)); end++ {
			if part := string(line[start:end]); looksRandom(part) || end-start == minPart && hasText(part) {
				all = append(all, form{text: part})
			}
		}
	}
	return all
}

func looksRandom(part string) bool {
	separates := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }
	return strings.ContainsFunc(part, unicode.IsLetter) && strings.ContainsFunc(part, unicode.IsDigit) && !strings.ContainsFunc(part, separates)
}
