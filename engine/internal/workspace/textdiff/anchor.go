package textdiff

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// samples is how many lines are tried as an anchor.
const samples = 1000

// place is where a line starts: its number, and its offset in bytes.
type place struct{ line, offset int }

// candidate is a line of one text, and the nearest line like it in the other.
type candidate struct {
	a, b     place
	inA, inB int // how often each text has it
}

func (c *candidate) moved() int { return c.b.line - c.a.line }

// anchor returns the offsets of a line that both texts most likely have kept. It prefers lines that each has
// once, and takes the one that has moved by the median distance, which a moved block does not sway.
func anchor(a, b string) (i, j int, found bool) {
	candidates := sample(a)
	var at place
	for line := range strings.Lines(b) {
		if c := candidates[line]; c != nil {
			if c.inB == 0 || distance(at.line, c.a.line) < distance(c.b.line, c.a.line) {
				c.b = at
			}
			c.inB++
		}
		at = place{at.line + 1, at.offset + len(line)}
	}
	shared := slices.DeleteFunc(slices.Collect(maps.Values(candidates)), func(c *candidate) bool { return c.inB == 0 })
	unique := slices.DeleteFunc(slices.Clone(shared), func(c *candidate) bool { return c.inA+c.inB > 2 })
	if len(unique) > 0 {
		shared = unique
	}
	if len(shared) == 0 {
		return 0, 0, false
	}
	slices.SortFunc(shared, func(x, y *candidate) int {
		return cmp.Or(cmp.Compare(x.moved(), y.moved()), cmp.Compare(x.a.line, y.a.line))
	})
	median := shared[len(shared)/2].moved()
	shared = slices.DeleteFunc(shared, func(c *candidate) bool { return c.moved() != median })
	middle := shared[len(shared)/2]
	return middle.a.offset, middle.b.offset, true
}

// sample picks lines at random, the same ones each time: a fixed step could hit only the changed lines of
// a table. Of a repeated line it keeps the place nearest to the middle.
func sample(text string) map[string]*candidate {
	lines, random := CountLines(text), rand.New(rand.NewPCG(1, 1))
	candidates := map[string]*candidate{}
	var at place
	for line := range strings.Lines(text) {
		if random.IntN(lines) < samples {
			if c := candidates[line]; c == nil || distance(at.line, lines/2) < distance(c.a.line, lines/2) {
				candidates[line] = &candidate{a: at}
			}
		}
		at = place{at.line + 1, at.offset + len(line)}
	}
	for line := range strings.Lines(text) {
		if c := candidates[line]; c != nil {
			c.inA++
		}
	}
	return candidates
}

func distance(x, y int) int { return max(x-y, y-x) }
