package coretest

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
)

func TestAFaultWhileSavingSpoilsNoLaterRun(t *testing.T) {
	for _, method := range []string{"Stop", "Save", "Clone", "Bases", "Export"} {
		for _, effect := range []memrunner.Effect{memrunner.Fail, memrunner.LoseAnswer} {
			seeding(t, seedProfile, func(t *testing.T, w *world) {
				w.config.CacheDir = t.TempDir()
				mend := w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: method}, Effect: effect})
				w.run()
				mend()
				expect(t, w.run(), event.Passed)
				assert.Check(t, is.Equal(strings.ReplaceAll(w.output("step:test"), "rows\n", ""), ""), "%s, %s", method, effect)
				assert.Check(t, is.Len(w.engine().Seeds(), 1), "%s, %s", method, effect)
			})
		}
	}
}

// A later release may plan the same profile in other words, and so miss. It must still read the entry, and say so.
func TestACarriedSeedOfFormat1StillOpens(t *testing.T) {
	seeding(t, seedProfile+withSecret, func(t *testing.T, w *world) {
		w.config.CacheDir, w.config.Environ = t.TempDir(), []string{"TOKEN=first-token"}
		assert.NilError(t, os.CopyFS(w.config.CacheDir, os.DirFS(filepath.Join("testdata", "format1"))))
		if runtime.GOARCH == "amd64" { // where it was made
			w.expectSeed("hit", "")
		} else {
			w.expectSeed("miss", "the architecture changed")
		}
		assert.Check(t, is.Equal(w.output("step:test"), "rows\n"))
	})
}
