package timeline

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"gotest.tools/v3/assert"
)

// stamped is an engine's log, which comes a byte at a time. A follower also gets later.
func stamped(text, later string) Copy {
	return func(_ context.Context, w io.Writer, follow bool, at func(time.Time)) error {
		all := text
		if follow {
			all += later
		}
		u := &Unstamper{To: w, At: at}
		if _, err := io.Copy(u, iotest.OneByteReader(strings.NewReader(all))); err != nil {
			return err
		}
		return u.Close()
	}
}

const (
	web = "1970-01-01T00:00:01.5Z web one\n1970-01-01T00:00:03Z \n1970-01-01T01:00:05+01:00 web last"
	db  = "1970-01-01T00:00:02Z db one\n1970-01-01T00:00:04Z db two\n"
)

func TestMerge(t *testing.T) {
	for want, options := range map[string]Options{
		"web one\ndb one\n\ndb two\nweb last": {Tail: -1},
		"db two\nweb last":                    {Tail: 1},
		"\ndb two\nweb last":                  {Tail: -1, Since: time.Unix(3, 0)},
		"web last words\n":                    {Follow: true},
		"1970-01-01T00:00:04.000Z db two\n1970-01-01T00:00:05.000Z web last": {Tail: 1, Timestamps: true},
	} {
		var got strings.Builder
		assert.NilError(t, Merge(t.Context(), []Log{{stamped(web, " words\n"), &got}, {stamped(db, ""), &got}}, options))
		assert.Equal(t, got.String(), want)
	}
}

func TestTimesOfFormat1AreWrittenAndRead(t *testing.T) {
	const stored = "cuebox times 1\n0 2000\n7 4000\n"
	var log, times strings.Builder
	assert.NilError(t, Save(t.Context(), stamped(db, ""), &log, &times))
	assert.Equal(t, log.String(), "db one\ndb two\n")
	assert.Equal(t, times.String(), stored)

	for marks, want := range map[string]string{stored: "db two\n", "cuebox times 2\n0 2000\n": log.String()} {
		logFile, timesFile := filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "times")
		assert.NilError(t, os.WriteFile(logFile, []byte(log.String()), 0o600))
		assert.NilError(t, os.WriteFile(timesFile, []byte(marks), 0o600))
		var got strings.Builder
		assert.NilError(t, Merge(t.Context(), []Log{{Saved(logFile, timesFile), &got}}, Options{Tail: -1, Since: time.Unix(3, 0)}))
		assert.Equal(t, got.String(), want)
	}
}
