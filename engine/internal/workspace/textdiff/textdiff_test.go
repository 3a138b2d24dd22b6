package textdiff

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500")
	m.Run()
}

func text() *rapid.Generator[[]string] {
	return rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\n", "\n"}), 0, 30)
}

func patched(a, b []string, hunks []Hunk) (result string, kept int) {
	result, kept = "", len(a)
	next := 0
	for _, h := range hunks {
		result += strings.Join(slices.Concat(a[next:h.A0], b[h.B0:h.B1]), "")
		next, kept = h.A1, kept-(h.A1-h.A0)
	}
	return result + strings.Join(a[next:], ""), kept
}

func longestCommon(a, b []string) int {
	row := make([]int, len(b)+1)
	for _, line := range a {
		above := slices.Clone(row)
		for j := range b {
			if row[j+1] = max(row[j], above[j+1]); line == b[j] {
				row[j+1] = above[j] + 1
			}
		}
	}
	return row[len(b)]
}

func TestDiffIsRightAndShortest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := text().Draw(t, "a"), text().Draw(t, "b")
		result, kept := patched(a, b, Diff(a, b))
		assert.Equal(t, result, strings.Join(b, ""))
		assert.Equal(t, kept, longestCommon(a, b))
	})
}

func TestDiffIsRightBeyondTheSearchLimit(t *testing.T) {
	var a []string
	for i := range 3 * searchLimit / 2 { // Shuffled, they take more edits than both searches together may try.
		a = append(a, strconv.Itoa(i)+"\n")
	}
	b := slices.Clone(a)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(b), func(i, j int) { b[i], b[j] = b[j], b[i] })
	result, _ := patched(a, b, Diff(a, b))
	assert.Equal(t, result, strings.Join(b, ""))
}

func TestMergeOfOneEditIsThatEdit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, edit := text().Draw(t, "base"), text().Draw(t, "edit")
		for _, sides := range [][2][]string{{base, edit}, {edit, base}, {edit, edit}} {
			merged, clean := Merge(base, sides[0], sides[1], false)
			assert.Assert(t, clean)
			assert.Equal(t, merged, strings.Join(edit, ""))
		}
	})
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ name, ours, theirs, oursWin, theirsWin string }{
		{"apart", "Xbcde", "abcdY", "XbcdY", "XbcdY"},
		{"touching", "aXcde", "abYde", "aXcde", "abYde"},
		{"only the conflict is settled", "Xbcde", "YbcdZ", "XbcdZ", "YbcdZ"},
		{"both append", "abcdeX", "abcdeY", "abcdeX", "abcdeY"},
		{"deleted and edited", "ae", "abYde", "ae", "abYde"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for theirsWin, want := range map[bool]string{false: c.oursWin, true: c.theirsWin} {
				merged, clean := Merge(strings.Split("abcde", ""), strings.Split(c.ours, ""), strings.Split(c.theirs, ""), theirsWin)
				assert.Equal(t, merged, want)
				assert.Equal(t, clean, c.oursWin == c.theirsWin)
			}
		})
	}
}
