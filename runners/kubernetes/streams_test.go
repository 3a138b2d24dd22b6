package kubernetes

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"
)

func TestAProofIsFoundWhereverTheStreamIsCut(t *testing.T) {
	const mark = "\036TOKEN"
	rapid.Check(t, func(t *rapid.T) {
		output := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", "\036", "\036TOK", "\036TOKE"})).Draw(t, "output"), "")
		proved := rapid.Bool().Draw(t, "proved")
		rest := []byte(output + "." + mark + "04")
		if proved {
			rest = append(rest, "2 and a child's output"...)
		}
		var (
			got   bytes.Buffer
			calls int
		)
		p := &proof{to: &got, mark: []byte(mark), then: func() { calls++ }}
		for len(rest) > 0 {
			n, err := p.Write(rest[:rapid.IntRange(1, len(rest)).Draw(t, "size")])
			assert.NilError(t, err)
			rest = rest[n:]
		}
		assert.Equal(t, got.String(), output+".")
		assert.Equal(t, p.complete, proved)
		assert.Assert(t, !proved || p.exit == 42 && calls == 1)
	})
}

func TestALogIsTakenUpWhereItBrokeOff(t *testing.T) {
	lines := []string{
		"2026-01-01T00:00:01.1Z first\n",
		"2026-01-01T00:00:01.2Z " + endMark + "1\n",
		"2026-01-01T00:00:01.3Z second\n",
		"failed to create fsnotify watcher\n",
		"2026-01-01T00:00:01.5Z unended" + endMark + "2\n",
		"2026-01-01T00:00:01.4Z " + endMark + "2\n",
	}
	var got strings.Builder
	log := logReader{to: &got, run: 2}
	for _, line := range lines[:3] {
		assert.NilError(t, log.take([]byte(line), time.Time{}))
	}
	assert.Equal(t, log.marks, 0)
	seen := log.last
	for _, line := range lines {
		assert.NilError(t, log.take([]byte(line), seen))
	}
	assert.Equal(t, got.String(), "first\nsecond\nunended")
	assert.Equal(t, log.marks, 2)

	got.Reset()
	log = logReader{to: &got, timed: true}
	for range 2 {
		assert.NilError(t, log.take([]byte(lines[4]), time.Time{}))
	}
	assert.Equal(t, got.String(), "2026-01-01T00:00:01.5Z unended\n2026-01-01T00:00:01.5Z unended")
}
