package report

import (
	"strings"
	"testing"
	"unicode/utf8"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		"plain\té 日本 👩‍💻\n\n":                   "plain\té 日本 👩‍💻\n\n",
		"\x1b[1;31mred\x1b[0m":                  "red",
		"a\x1b[2J\x1b[H\x1b[?1049hb":            "ab",
		"a\x1b]0;title\ab\x1b]52;c;eA==\x1b\\c": "abc",
		"a\x1bP+q\x1b\\b\x1bcc\x1b(0d":          "abcd",
		"a\x1b]never ended\nnext":               "a\nnext",
		"a\x00\a\b\v\f\x7f\u009b\u202e\u2028b":  "ab",
		"one\r\ntwo\r\r\n":                      "one\ntwo\n",
		"10%\r50%\r100%\r":                      "100%",
		"caf\xe9 \xe2\x82":                      "caf\ufffd \ufffd",
		strings.Repeat("é", maxLine) + "\nend":  strings.Repeat("é", maxLine) + "\nend",
	} {
		assert.Equal(t, Clean(in), want)
	}
}

func anyOutput() *rapid.Generator[string] {
	pieces := []string{"\x1b", "[", "]", "m", "31", "\a", "\r", "\n", "é", "\xc2", "\x9b", "\xe2\x80", "\xae", "::", "#", "##[", " ", "\ufffe"}
	piece := rapid.OneOf(rapid.SampledFrom(pieces), rapid.Map(rapid.SliceOfN(rapid.Byte(), 1, 3), func(b []byte) string { return string(b) }))
	return rapid.Map(rapid.SliceOfN(piece, 0, 60), func(all []string) string { return strings.Join(all, "") })
}

func TestCleanLeavesOnlyTextHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := anyOutput().Draw(t, "in")
		var out strings.Builder
		w := CleanWriter(&out)
		for _, b := range []byte(in) {
			_, err := w.Write([]byte{b})
			assert.NilError(t, err)
		}
		assert.NilError(t, w.Close())
		clean := out.String()
		assert.Equal(t, clean, Clean(in))
		assert.Assert(t, utf8.ValidString(clean))
		assert.Assert(t, !strings.ContainsFunc(clean, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' || 0x7f <= r && r <= 0x9f }))
		assert.Equal(t, strings.Count(clean, "\n"), strings.Count(in, "\n"))
	})
}

func TestColorsStayWithinTheirLine(t *testing.T) {
	var lines []string
	s := lineScanner{color: true, emit: func(line []byte, _ bool) { lines = append(lines, string(line)) }}
	s.scan([]byte("\x1b[31mred\x1b[2K\x1b[>4;2m\nplain\n\x1b[32m1%\r\x1b[33m2%\nkept\r\x1b[0m\n"))
	assert.DeepEqual(t, lines, []string{"\x1b[31mred\x1b[0m", "plain", "2%", "kept"})
}

func TestTruncateCountsColumnsAndEndsColors(t *testing.T) {
	assert.Equal(t, truncate("\x1b[31m日本語です\x1b[0m", 6), "\x1b[31m日本…\x1b[0m")
}
