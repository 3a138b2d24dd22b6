// Package textdiff compares and merges texts by line, as git does.
package textdiff

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// go-udiff finds the shortest diff up to this many added and deleted lines. Beyond it, the middle becomes one hunk.
	maxEdits = 100
	// maxLines is how many lines go-udiff is given at once: each costs 16 bytes, however short it is.
	maxLines = 100_000
	// maxSplits bounds how often a part is split again, and so the passes over a text.
	maxSplits = 64
)

// Hunk says that the bytes [A0, A1) of one text became the bytes [B0, B1) of the other. Both are whole lines.
type Hunk struct{ A0, A1, B0, B1 int }

// Diff returns the hunks that turn a into b, in order.
func Diff(a, b string) []Hunk {
	return slideDown(diff(a, b, Hunk{0, len(a), 0, len(b)}, maxSplits), a, b)
}

// diff compares a part of the texts. One that is too much for go-udiff is split at a line that both sides have.
func diff(a, b string, part Hunk, splits int) []Hunk {
	part = trim(a, b, part)
	left, right := a[part.A0:part.A1], b[part.B0:part.B1]
	switch {
	case left == right:
		return nil
	case left == "" || right == "":
		return []Hunk{part}
	}
	hunks, shortest := []Hunk{part}, false
	if max(CountLines(left), CountLines(right)) <= maxLines {
		hunks, shortest = diffLines(left, right, part)
	}
	if shortest || splits == 0 {
		return hunks
	}
	i, j, found := anchor(left, right)
	if !found {
		return hunks
	}
	i, j = part.A0+i, part.B0+j
	return append(diff(a, b, Hunk{part.A0, i, part.B0, j}, splits-1), diff(a, b, Hunk{i, part.A1, j, part.B1}, splits-1)...)
}

// trim drops the lines that both sides of a part start or end with.
func trim(a, b string, part Hunk) Hunk {
	for part.A0 < part.A1 {
		line := firstLine(a[part.A0:part.A1])
		if line != firstLine(b[part.B0:part.B1]) {
			break
		}
		part.A0, part.B0 = part.A0+len(line), part.B0+len(line)
	}
	for part.A0 < part.A1 {
		line := lastLine(a[part.A0:part.A1])
		if line != lastLine(b[part.B0:part.B1]) {
			break
		}
		part.A1, part.B1 = part.A1-len(line), part.B1-len(line)
	}
	return part
}

// diffLines has go-udiff compare left and right, which are the two sides of part.
func diffLines(left, right string, part Hunk) (hunks []Hunk, shortest bool) {
	a, b := slices.Collect(strings.Lines(left)), slices.Collect(strings.Lines(right))
	at, line, edits := Hunk{A1: part.A0, B1: part.B0}, 0, 0
	for _, d := range lcs.DiffLines(a, b) {
		kept := size(a[line:d.Start])
		at.A0, at.B0 = at.A1+kept, at.B1+kept
		at.A1, at.B1 = at.A0+size(a[d.Start:d.End]), at.B0+size(b[d.ReplStart:d.ReplEnd])
		hunks, line = append(hunks, at), d.End
		edits += d.End - d.Start + d.ReplEnd - d.ReplStart
	}
	return hunks, edits < maxEdits
}

// slideDown moves each insertion and deletion among repeated lines as far down as it goes,
// so that the same edit made on two sides of a merge lands on the same lines.
func slideDown(hunks []Hunk, a, b string) []Hunk {
	var slid []Hunk
	for i, h := range hunks {
		if last := len(slid) - 1; last >= 0 && slid[last].A1 == h.A0 {
			h.A0, h.B0, slid = slid[last].A0, slid[last].B0, slid[:last]
		}
		end := len(a)
		if i+1 < len(hunks) {
			end = hunks[i+1].A0
		}
		for h.A1 < end {
			next := firstLine(a[h.A1:])
			if (h.A0 != h.A1 || firstLine(b[h.B0:]) != next) && (h.B0 != h.B1 || firstLine(a[h.A0:]) != next) {
				break
			}
			h = Hunk{h.A0 + len(next), h.A1 + len(next), h.B0 + len(next), h.B1 + len(next)}
		}
		slid = append(slid, h)
	}
	return slid
}

// CountLines counts a last line that has no line end too.
func CountLines(text string) int {
	if text == "" {
		return 0
	}
	return strings.Count(text[:len(text)-1], "\n") + 1
}

func firstLine(text string) string {
	if i := strings.IndexByte(text, '\n'); i >= 0 {
		return text[:i+1]
	}
	return text
}

func lastLine(text string) string {
	return text[strings.LastIndexByte(strings.TrimSuffix(text, "\n"), '\n')+1:]
}

func size(lines []string) (bytes int) {
	for _, line := range lines {
		bytes += len(line)
	}
	return bytes
}
