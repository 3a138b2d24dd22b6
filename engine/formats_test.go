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

func TestACachedPassOfFormat1StillCounts(t *testing.T) {
	e, cache := newEngine(t, t.TempDir()), engine.Cache{Dir: t.TempDir()}
	loaded, err := spec.Load(t.Context(), filepath.Join("testdata", "example"), spec.Options{})
	assert.NilError(t, err)
	profile, err := loaded.Profile(t.Context(), "")
	assert.NilError(t, err)
	p, err := e.Plan(t.Context(), profile, plan.Request{})
	assert.NilError(t, err)
	first, err := e.RunCached(t.Context(), p, cache, engine.Options{})
	assert.NilError(t, err)
	assert.Assert(t, !first.Cached)

	entries, err := filepath.Glob(filepath.Join(cache.Dir, "passes", "*.json"))
	assert.NilError(t, err)
	assert.Equal(t, len(entries), 1)
	stored, err := os.ReadFile(filepath.Join("testdata", "format1", "pass.json"))
	assert.NilError(t, err)
	assert.NilError(t, os.WriteFile(entries[0], stored, 0o600))

	second, err := e.RunCached(t.Context(), p, cache, engine.Options{})
	assert.NilError(t, err)
	assert.Assert(t, second.Cached)
	assert.Assert(t, strings.Contains(second.Outcomes[0].Reason, "2026-12-25"), second.Outcomes[0].Reason)
}
