package textdiff

import (
	"bufio"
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

func patched(a, b []string) (result string, kept int) {
	before, after := strings.Join(a, ""), strings.Join(b, "")
	var out strings.Builder
	kept, next := len(a), 0
	for _, h := range Diff(before, after) {
		out.WriteString(before[next:h.A0] + after[h.B0:h.B1])
		next, kept = h.A1, kept-CountLines(before[h.A0:h.A1])
	}
	return out.String() + before[next:], kept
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
		result, kept := patched(a, b)
		assert.Equal(t, result, strings.Join(b, ""))
		assert.Equal(t, kept, longestCommon(a, b))
	})
}

func numbered(n, period int) (lines []string) {
	for i := range n {
		lines = append(lines, strconv.Itoa(i%period)+"\n")
	}
	return lines
}

func changed(lines []string, every int) []string {
	lines = slices.Clone(lines)
	for i := 0; i < len(lines); i += every {
		lines[i] = "changed\n"
	}
	return lines
}

func TestDiffStaysShortBeyondTheLibrarysLimits(t *testing.T) {
	a, long, same := numbered(5000, 5000), numbered(maxLines+1, maxLines+1), numbered(maxLines+1, 1)
	shuffled := slices.Clone(a)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(a), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for name, c := range map[string]struct {
		a, b    []string
		deleted int // at most
	}{
		"scattered edits":       {a, changed(a, 5), 1000},
		"a moved block":         {a, slices.Concat(a[300:], a[:300]), 300},
		"a deleted middle":      {a, changed(slices.Concat(a[:500], a[4500:]), 5), 4200},
		"repeated lines":        {numbered(5000, 7), changed(numbered(5000, 7), 10), 550},
		"both ends of many":     {long, changed(long, maxLines), 2},
		"both ends of the same": {same, changed(same, maxLines), 2},
		"rewritten":             {a, changed(a, 1), 5000},
		"shuffled":              {a, shuffled, 5000},
	} {
		t.Run(name, func(t *testing.T) {
			result, kept := patched(c.a, c.b)
			assert.Assert(t, result == strings.Join(c.b, ""))
			assert.Assert(t, len(c.a)-kept <= c.deleted, "%d lines deleted", len(c.a)-kept)
		})
	}
}

func TestDiffOfLongTextsIsRight(t *testing.T) {
	lines := rapid.SliceOfN(rapid.SampledFrom(numbered(40, 40)), 100, 300)
	rapid.Check(t, func(t *rapid.T) {
		a, b := lines.Draw(t, "a"), append(lines.Draw(t, "b"), rapid.SampledFrom([]string{"", "1"}).Draw(t, "unended"))
		result, _ := patched(a, b)
		assert.Equal(t, result, strings.Join(b, ""))
	})
}

func TestUnified(t *testing.T) {
	a := strings.Join(numbered(20, 20), "")
	var text strings.Builder
	out := bufio.NewWriter(&text)
	WriteUnified(out, a, "new\n"+strings.TrimSuffix(a, "\n"))
	assert.NilError(t, out.Flush())
	assert.Equal(t, text.String(),
		"@@ -1,3 +1,4 @@\n+new\n 0\n 1\n 2\n@@ -17,4 +18,4 @@\n 16\n 17\n 18\n-19\n+19\n\\ No newline at end of file\n")
}

func TestMergeOfOneEditIsThatEdit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, edit := strings.Join(text().Draw(t, "base"), ""), strings.Join(text().Draw(t, "edit"), "")
		for _, sides := range [][2]string{{base, edit}, {edit, base}, {edit, edit}} {
			merged, clean := Merge(base, sides[0], sides[1], false)
			assert.Assert(t, clean)
			assert.Equal(t, merged, edit)
		}
	})
}

func TestMerge(t *testing.T) {
	lines := func(letters string) string { return strings.Join(strings.Split(letters, ""), "\n") + "\n" }
	for _, c := range []struct{ name, ours, theirs, oursWin, theirsWin string }{
		{"apart", "Xbcde", "abcdY", "XbcdY", "XbcdY"},
		{"touching", "aXcde", "abYde", "aXcde", "abYde"},
		{"only the conflict is settled", "Xbcde", "YbcdZ", "XbcdZ", "YbcdZ"},
		{"both append", "abcdeX", "abcdeY", "abcdeX", "abcdeY"},
		{"deleted and edited", "ae", "abYde", "ae", "abYde"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for theirsWin, want := range map[bool]string{false: c.oursWin, true: c.theirsWin} {
				merged, clean := Merge(lines("abcde"), lines(c.ours), lines(c.theirs), theirsWin)
				assert.Equal(t, merged, lines(want))
				assert.Equal(t, clean, c.oursWin == c.theirsWin)
			}
		})
	}
}
