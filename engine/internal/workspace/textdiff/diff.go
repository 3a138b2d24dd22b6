// Package textdiff compares and merges texts by line, as git does.
package textdiff

import (
	"slices"
	"strings"
)

// searchLimit bounds the effort spent on one split. Beyond it a diff is right but may not be the shortest.
const searchLimit = 1024

// Hunk says that the lines [A0, A1) of one text became the lines [B0, B1) of the other.
type Hunk struct{ A0, A1, B0, B1 int }

// Lines splits a text, keeping the line ends.
func Lines(text string) []string { return slices.Collect(strings.Lines(text)) }

// Diff returns the hunks that turn a into b, in order.
func Diff(a, b []string) []Hunk {
	left, right := shared(a, b)
	var hunks []Hunk
	var nextA, nextB int
	keep := func(i, j int) {
		if i > nextA || j > nextB {
			hunks = append(hunks, Hunk{nextA, i, nextB, j})
		}
		nextA, nextB = i+1, j+1
	}
	align(left, right, keep)
	keep(len(a), len(b))
	return slideDown(hunks, a, b)
}

// line is a line's place in its text, and a number that stands for what it says.
type line struct{ at, id int }

// shared drops the lines that only one side has, which makes light work of a rewritten file.
func shared(a, b []string) (left, right []line) {
	ids := make(map[string]int, len(a))
	for i, text := range a {
		ids[text] = i
	}
	inBoth := make([]bool, len(a))
	for j, text := range b {
		if id, ok := ids[text]; ok {
			inBoth[id] = true
			right = append(right, line{j, id})
		}
	}
	for i, text := range a {
		if id := ids[text]; inBoth[id] {
			left = append(left, line{i, id})
		}
	}
	return left, right
}

// align calls keep for each pair of lines in a longest common subsequence, in order.
func align(a, b []line, keep func(i, j int)) {
	for len(a) > 0 && len(b) > 0 && a[0].id == b[0].id {
		keep(a[0].at, b[0].at)
		a, b = a[1:], b[1:]
	}
	n, m := len(a), len(b)
	for n > 0 && m > 0 && a[n-1].id == b[m-1].id {
		n, m = n-1, m-1
	}
	if n > 0 && m > 0 {
		x, y := split(a[:n], b[:m])
		align(a[:x], b[:y], keep)
		align(a[x:n], b[y:m], keep)
	}
	for i := range len(a) - n {
		keep(a[n+i].at, b[m+i].at)
	}
}

// split finds a point on a shortest edit path by searching from both ends until they meet (Myers, 1986).
func split(a, b []line) (x, y int) {
	n, m := len(a), len(b)
	limit := min(n+m, searchLimit)
	forward := newFront(n, m, limit, func(x, y int) bool { return a[x].id == b[y].id })
	backward := newFront(n, m, limit, func(x, y int) bool { return a[n-1-x].id == b[m-1-y].id })
	for edits := 0; edits <= limit; edits++ {
		if x, y, met := forward.advance(edits, backward); met {
			return x, y
		}
		if x, y, met := backward.advance(edits, forward); met {
			return n - x, m - y
		}
	}
	for k := -limit; k <= limit; k++ {
		if reach := forward.at(k); reach >= 0 && 2*reach-k > x+y {
			x, y = reach, reach-k
		}
	}
	return x, y
}

// front holds, for each diagonal k = x-y, the furthest x that a search has reached.
type front struct {
	n, m, limit int
	equal       func(x, y int) bool
	reach       []int
}

func newFront(n, m, limit int, equal func(x, y int) bool) *front {
	return &front{n, m, limit, equal, slices.Repeat([]int{-1}, 2*limit+1)}
}

// at returns -1 for a diagonal that has not been reached.
func (f *front) at(k int) int {
	if k < -f.limit || k > f.limit {
		return -1
	}
	return f.reach[k+f.limit]
}

// advance extends the search to the given number of edits, or until it meets the other one.
func (f *front) advance(edits int, other *front) (x, y int, met bool) {
	for k := -edits; k <= edits; k += 2 {
		x = f.at(k)
		if edits == 0 {
			x = 0
		}
		if from := f.at(k - 1); from >= 0 && from < f.n {
			x = max(x, from+1)
		}
		if from := f.at(k + 1); from >= 0 && from-k <= f.m {
			x = max(x, from)
		}
		if x < 0 {
			continue
		}
		for x < f.n && x-k < f.m && f.equal(x, x-k) {
			x++
		}
		f.reach[k+f.limit] = x
		if opposite := other.at(f.n - f.m - k); opposite >= 0 && x+opposite >= f.n {
			return x, x - k, true
		}
	}
	return 0, 0, false
}

// slideDown moves each insertion and deletion among repeated lines as far down as it goes,
// so that the same edit made on two sides of a merge lands on the same lines.
func slideDown(hunks []Hunk, a, b []string) []Hunk {
	var slid []Hunk
	for i, h := range hunks {
		if last := len(slid) - 1; last >= 0 && slid[last].A1 == h.A0 {
			h.A0, h.B0, slid = slid[last].A0, slid[last].B0, slid[:last]
		}
		end := len(a)
		if i+1 < len(hunks) {
			end = hunks[i+1].A0
		}
		for h.A1 < end && (h.A0 == h.A1 && b[h.B0] == b[h.B1] || h.B0 == h.B1 && a[h.A0] == a[h.A1]) {
			h = Hunk{h.A0 + 1, h.A1 + 1, h.B0 + 1, h.B1 + 1}
		}
		slid = append(slid, h)
	}
	return slid
}
