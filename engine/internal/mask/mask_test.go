package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	"pgregory.net/rapid"
)

const (
	token    = "Zq9s3cr3t-t0ken-with-a-long-VALUE"
	ordinary = "Running test... postgres://localhost:5432 wants a password-for the app"
)

func TestString(t *testing.T) {
	for name, test := range map[string]struct {
		secrets  []string
		in, want string
	}{
		"plain":              {[]string{"hunter2"}, "a hunter2 b hunter2", "a *** b ***"},
		"near miss":          {[]string{"hunter2"}, "hunter hunter3 hunt", "hunter hunter3 hunt"},
		"blank":              {[]string{"", " \n"}, "a \nb", "a \nb"},
		"read from a file":   {[]string{"hunter2\r\n"}, "[hunter2]\n", "[***]\n"},
		"overlapping":        {[]string{"abcd", "cdef"}, "-abcdef-", "-***-"},
		"one inside another": {[]string{"pass", "my-password"}, "my-password, my-passage", "***, my-***age"},
		"line by line":       {[]string{"{\n  \"key\": 42\n  second\n}"}, "{ x }\n> second\r\n> \"key\": 42", "{ x }\n> ***\r\n> ***"},
		"all lines":          {[]string{"{\nkey\n}"}, "{\nkey\n}\n", "***\n***\n***\n"},
		"basic auth":         {[]string{"hunter2"}, "Basic dXNlcjpodW50ZXIy", "Basic dXNlcjp***"},
		"echo | base64":      {[]string{"hunter2"}, "aHVudGVyMgo=\n", "***\n"},
		"curl":               {[]string{"a/b c"}, "a%2fb+c", "***"},
		"Python's quote":     {[]string{"a/b c"}, "a/b%20c", "***"},
		"JavaScript's":       {[]string{"a(b)!&"}, "a(b)!%26", "***"},
		"Python's JSON":      {[]string{"pä😀\""}, `p\u00e4\ud83d\ude00\"`, "***"},
		"PHP's JSON":         {[]string{"a/b"}, `a\/b`, "***"},
		"cut by pytest":      {[]string{token}, "assert 'Zq9s3cr3t...ALUE' == 'x'", "assert '***...***' == 'x'"},
		"cut shorter":        {[]string{token}, "'Zq9s3c…' 'Zq9s3c...' '…ALUE'", "'***' '***' '…***'"},
		"a long prefix":      {[]string{token}, token[:8] + " " + token[:21] + "!", "*** ***!"},
		"a long suffix":      {[]string{token}, token[3:] + " " + token[len(token)-16:], "*** ***"},
		"cut words":          {[]string{"correct-horse-battery-staple"}, "correct-horse-ba horse-battery-staple", "*** ***"},
		"short parts":        {[]string{token}, "Zq9s3cr VALUE Zq9s...", "Zq9s3cr VALUE Zq9s..."},
		"ordinary parts":     {[]string{"postgres://app:pw@localhost:5432/app", "test-password-for-ci"}, ordinary, ordinary},
		"marked by grep":     {[]string{"hunter2"}, "=hu\x1b[01;31m\x1b[Knt\x1b[m\x1b[Ker2.", "=***."},
		"colours elsewhere":  {[]string{"hunter2"}, "\x1b[1mh\x1b[0m h\x1b[3", "\x1b[1mh\x1b[0m h\x1b[3"},
		"a colour within":    {[]string{"ab\x1b[1mcd"}, "-ab\x1b[1mcd-", "-***-"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, New(test.secrets).String(test.in), test.want) })
	}
}

func TestHoldsBackOnlyWhatCouldBeginASecret(t *testing.T) {
	var out strings.Builder
	w := New([]string{"hunter2"}).Writer(&out)
	for _, step := range [][2]string{{"go hun", "go "}, {"t\n", "hunt\n"}, {"hunter", ""}, {"2", "***"}, {" hu", " "}} {
		_, err := io.WriteString(w, step[0])
		assert.NilError(t, err)
		assert.Equal(t, out.String(), step[1])
		out.Reset()
	}
	assert.NilError(t, w.Close())
	assert.Equal(t, out.String(), "hu")
}

func TestProgressDotsAreNotHeldBack(t *testing.T) {
	var out strings.Builder
	w := New([]string{token}).Writer(&out)
	for i := range 5 {
		_, _ = io.WriteString(w, ".")
		assert.Equal(t, out.Len(), i+1)
	}
}

func TestAnyLongPrefixOrSuffix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`([a-zé][!-~é]){10,100}`).Draw(t, "secret")
		runes := []rune(secret)
		n := rapid.IntRange(minPart, len(runes)).Draw(t, "n")
		for _, part := range []string{string(runes[:n]), string(runes[len(runes)-n:])} {
			assert.Equal(t, inPieces(t, New([]string{secret}), " "+part+" "), " *** ")
		}
	})
}

func TestUTF16(t *testing.T) {
	m := New([]string{token, "pä€ßword", "пароль", "one\nother line"})
	hidden := regexp.MustCompile(`[*\x{2a2a}]{3,}`)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encoding := unicode.UTF16(order, unicode.UseBOM)
		wide, err := encoding.NewEncoder().String("a " + token + " b pä€ßword c пароль\r\nother line 'Zq9s3cr3t...ALUE' " + token)
		assert.NilError(t, err)
		rapid.Check(t, func(t *rapid.T) {
			text, err := encoding.NewDecoder().String(inPieces(t, m, wide))
			assert.NilError(t, err)
			assert.Equal(t, hidden.ReplaceAllString(text, "*"), "a * b * c *\r\n* '*...*' *")
		})
	}
}

func TestMemoryIsBounded(t *testing.T) {
	for _, flood := range []string{"a", "aaab", "\x1b[0m"} {
		w := New([]string{"aaaa"}).Writer(io.Discard).(*writer)
		_, _ = io.WriteString(w, "a")
		for range 200 {
			_, _ = io.WriteString(w, strings.Repeat(flood, 1000))
			assert.Assert(t, len(w.window) < 2*maxSkipped && len(w.hidden) < 10)
		}
	}
}

func TestWriteErrorsArePassedOn(t *testing.T) {
	failure := errors.New("disk full")
	r, to := io.Pipe()
	r.CloseWithError(failure)
	for _, secrets := range [][]string{nil, {"hunter2"}} {
		_, err := io.WriteString(New(secrets).Writer(to), "...")
		assert.ErrorIs(t, err, failure)
	}
}

// inPieces masks text, cut at random places.
func inPieces(t *rapid.T, m *Masker, text string) string {
	var out strings.Builder
	w := m.Writer(&out)
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "cut")
		_, err := io.WriteString(w, text[:n])
		assert.NilError(t, err)
		text = text[n:]
	}
	assert.NilError(t, w.Close())
	return out.String()
}

func TestAgreesWithAPlainSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,6}`), 1, 4).Draw(t, "secrets")
		text := rapid.StringMatching(`[ab \n]{0,60}`).Draw(t, "text")
		marked := []byte(text)
		for _, secret := range secrets {
			for i := range text {
				if strings.HasPrefix(text[i:], secret) {
					copy(marked[i:], strings.Repeat("*", len(secret)))
				}
			}
		}
		for bytes.Contains(marked, []byte("**")) {
			marked = bytes.ReplaceAll(marked, []byte("**"), []byte("*"))
		}
		assert.Equal(t, inPieces(t, New(secrets), text), strings.ReplaceAll(string(marked), "*", replacement))
	})
}

func TestCutsMakeNoDifference(t *testing.T) {
	m := New([]string{"hunter2", "ter\nhun"})
	pieces := []string{"hun", "ter", "2", "\n", "\r", "\x1b", "[", "1", "m", "\x1b[0m", "aHVud", "GVyMg==", strings.Repeat("A", 60)}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "text"), "")
		assert.Equal(t, inPieces(t, m, text), m.String(text))
	})
}

func anySecret() *rapid.Generator[string] {
	return rapid.StringMatching(`[a-z][ -~é😀\n\t]{8,150}[a-z]`)
}

func TestBase64LeavesOnlyTheNeighbours(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := anySecret().Draw(t, "secret")
		before := rapid.SliceOfN(rapid.Byte(), 0, 70).Draw(t, "before")
		after := rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(t, "after")
		encoding := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding}).Draw(t, "encoding")
		encoded := encoding.AppendEncode(nil, slices.Concat(before, []byte(secret), after))
		lines := slices.Collect(slices.Chunk(encoded, rapid.SampledFrom([]int{64, 76, 1000}).Draw(t, "width")))
		text := bytes.Join(lines, []byte(rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")))

		masked := inPieces(t, New([]string{secret}), string(text))
		left := strings.NewReplacer("*", "", "\r", "", "\n", "", "=", "").Replace(masked)
		assert.Assert(t, len(left) <= (len(before)+len(after))*8/6+3, masked)
		assert.Equal(t, strings.Count(masked, "\n"), len(lines)-1)
	})
}

func TestURLAndJSONEncodings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := anySecret().Draw(t, "secret")
		m := New([]string{secret})
		quoted, err := json.Marshal(secret)
		assert.NilError(t, err)
		for _, encoded := range []string{url.QueryEscape(secret), url.PathEscape(secret), string(quoted[1 : len(quoted)-1])} {
			assert.Equal(t, inPieces(t, m, "«"+encoded+"»"), "«***»")
		}
	})
}

func BenchmarkWriter(b *testing.B) {
	chunk := bytes.Repeat([]byte("2026-01-02T15:04:05Z INFO request handled path=/orders/17 status=200 took=3ms\n"), 400)
	w := New([]string{"hunter2-correct-horse", "s3cr3t/t0ken+value", "ghp_0123456789abcdefghijklmnopqrstuvwxyz"}).Writer(io.Discard)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, _ = w.Write(chunk)
	}
}
