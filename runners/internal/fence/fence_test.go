package fence_test

import (
	"bufio"
	"flag"
	"io"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/runners/internal/fence"
)

func TestCopyStopsAtMarkHoweverTheStreamIsCut(t *testing.T) {
	mark := fence.Mark("END")
	assert.NilError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		before := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"x", "\xff", "\xffE", "\xffEN"})).Draw(t, "before"), "")
		stream, after, wantErr := before, "", io.EOF
		if rapid.Bool().Draw(t, "marked") {
			stream, after, wantErr = before+string(mark)+"after", "after", nil
		}
		var pieces []io.Reader
		for stream != "" {
			n := rapid.IntRange(1, len(stream)).Draw(t, "cut")
			pieces, stream = append(pieces, strings.NewReader(stream[:n])), stream[n:]
		}
		var got strings.Builder
		src := bufio.NewReaderSize(io.MultiReader(pieces...), 16)
		assert.Equal(t, fence.Copy(&got, src, mark), wantErr)
		assert.Equal(t, got.String(), before)
		rest, _ := io.ReadAll(src)
		assert.Equal(t, string(rest), after)
	})
}
