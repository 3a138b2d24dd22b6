package local_test

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func open(t testing.TB, stateDir string) runners.Host {
	t.Helper()
	host, err := local.Open(stateDir, os.Environ())
	assert.NilError(t, err)
	return host
}

func TestConformance(t *testing.T) {
	stateDir := runnertest.Shared(t, t.TempDir)
	runnertest.Host(t, func(t *testing.T) runners.Host { return open(t, stateDir) })
}

func TestOpenAndClearCreateNothing(t *testing.T) {
	parent := t.TempDir()
	assert.NilError(t, open(t, filepath.Join(parent, "state")).Clear(t.Context(), "box"))
	entries, err := os.ReadDir(parent)
	assert.NilError(t, err)
	assert.Check(t, is.Len(entries, 0))
}

func TestInfoTakesOnlyBasicVariables(t *testing.T) {
	host, err := local.Open(t.TempDir(), []string{"TOKEN=secret", "HOME=/old", "HOME=/home/a=b", "LANG="})
	assert.NilError(t, err)
	assert.DeepEqual(t, host.Info().Env, []string{"HOME=/home/a=b", "LANG="})
}
