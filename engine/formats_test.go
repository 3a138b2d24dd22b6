package engine_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func newEngine(t *testing.T, stateDir string) *engine.Engine {
	t.Helper()
	e := engine.New(engine.Config{StateDir: stateDir, Connector: thisMachine{stateDir}})
	t.Cleanup(func() { e.Close() })
	return e
}

// The snapshot holds a plan and a workspace of format 1 too.
func TestASnapshotOfFormat1StillRestores(t *testing.T) {
	if runtime.GOOS == "windows" {
		testbed.Missing(t, "the stored plan is for a POSIX host")
	}
	stateDir := t.TempDir()
	assert.NilError(t, os.CopyFS(stateDir, os.DirFS(filepath.Join("testdata", "format1"))))
	e := newEngine(t, stateDir)

	result, err := e.Restore(t.Context(), "5d2c", engine.Options{})
	assert.NilError(t, err)
	assert.Equal(t, result.Verdict, event.Passed, "%v", result.Failures)

	var output strings.Builder
	exit, err := e.Exec(t.Context(), result.SandboxID, engine.Exec{
		Run: spec.Run{Shell: "sh", Script: `echo "$GREETING"; cat data.txt`}, Streams: runners.Streams{Stdout: &output},
	})
	assert.NilError(t, err)
	assert.Equal(t, exit, 0)
	assert.Equal(t, output.String(), "hello\nseeded\n")

	changes, err := e.Diff(t.Context(), result.SandboxID, nil)
	assert.NilError(t, err)
	assert.Equal(t, len(changes), 1)
	assert.Equal(t, changes[0].Path, "data.txt")
	assert.NilError(t, e.Down(t.Context(), result.SandboxID, engine.Options{}))
}

// Each folder of passes was written by a cuebox of that format, which ran testdata/cached. A failure here means that a
// key or a plan's digest has changed, which costs users their caches.
func TestCachedPassesOfEachFormatStillCount(t *testing.T) {
	if runtime.GOOS == "windows" {
		testbed.Missing(t, "the keys hold POSIX permissions")
	}
	for _, format := range []string{"format1", "format2"} {
		t.Run(format, func(t *testing.T) {
			dir, stateDir, cache := t.TempDir(), t.TempDir(), engine.Cache{Dir: t.TempDir()}
			assert.NilError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "cached"))))
			assert.NilError(t, os.CopyFS(cache.Dir, os.DirFS(filepath.Join("testdata", format, "cache"))))
			for name, mode := range map[string]os.FileMode{".": 0o755, "src": 0o755, "src/data.txt": 0o644, "cuebox.yaml": 0o644} {
				assert.NilError(t, os.Chmod(filepath.Join(dir, name), mode)) // whatever the umask
			}
			e := engine.New(engine.Config{StateDir: stateDir, Environ: []string{"FLAVOUR=plain"}, Connector: thisMachine{stateDir}})
			defer e.Close()
			loaded, err := spec.Load(t.Context(), dir, spec.Options{})
			assert.NilError(t, err)
			profile, err := loaded.Profile(t.Context(), "")
			assert.NilError(t, err)
			p, err := e.Plan(t.Context(), profile, plan.Request{})
			assert.NilError(t, err)
			runWith := func(data string) event.Result {
				assert.NilError(t, os.WriteFile(filepath.Join(dir, "src", "data.txt"), []byte(data), 0o644))
				result, err := e.RunCached(t.Context(), p, cache, engine.Options{})
				assert.NilError(t, err)
				return result
			}

			assert.Equal(t, runWith("bad\n").Verdict, event.Failed)
			for range 2 { // an old entry is stored anew by its first use
				result := runWith("good\n")
				assert.Assert(t, result.Cached)
				assert.Assert(t, strings.Contains(result.Outcomes[0].Reason, "it passed on 2026-12-29"), result.Outcomes[0].Reason)
			}
		})
	}
}
