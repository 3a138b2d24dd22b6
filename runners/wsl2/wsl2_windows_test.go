package wsl2_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/wsl2"
)

// machineOptions is for the WSL2 of this machine: the real one, or under Wine the stand-in.
func machineOptions(t *testing.T) wsl2.Options {
	t.Helper()
	options := wsl2.Options{StateDir: t.TempDir(), Environ: os.Environ()}
	if dir := os.Getenv("CUEBOX_TEST_WSL_DIR"); dir != "" {
		options.Environ = append(options.Environ, "PATH="+dir)
	}
	host, err := wsl2.Open(t.Context(), options)
	if _, unavailable := errors.AsType[*runners.UnavailableError](err); unavailable {
		t.Skip(err)
	}
	assert.NilError(t, err)
	assert.NilError(t, host.Close())
	return options
}

func TestConformance(t *testing.T) {
	conform(t, func() wsl2.Options {
		options := machineOptions(t)
		// The suite's folders then lie in the state folder, as workspaces do.
		t.Setenv("TMP", options.StateDir)
		return options
	})
}

func TestCopiesOnlyItsOwnWorkspaces(t *testing.T) {
	options := machineOptions(t)
	host := open(t, options)
	theirs, ours := filepath.Join(t.TempDir(), "my größe"), filepath.Join(options.StateDir, "workspace")
	for dir, inPlace := range map[string]bool{theirs: true, `\\?\` + theirs: true, ours: false} {
		assert.NilError(t, os.MkdirAll(dir, 0o700))
		far, err := host.Push(t.Context(), t.Name(), dir)
		assert.NilError(t, err)
		output(t, host, far, "sh", "-c", "printf text >made")
		text, err := host.ReadFile(t.Context(), far+"/made")
		assert.NilError(t, err)
		assert.Equal(t, string(text), "text")
		assert.Check(t, is.Equal(os.Remove(filepath.Join(dir, "made")) == nil, inPlace), far)
		assert.Check(t, is.Equal(strings.HasSuffix(far, "/my größe"), inPlace), far)
	}
	_, err := host.Push(t.Context(), t.Name(), `\\server\share\repo`)
	assert.ErrorContains(t, err, "network share")
}

func TestUnknownUser(t *testing.T) {
	options := machineOptions(t)
	options.User = "no-such-user"
	_, err := wsl2.Open(t.Context(), options)
	assert.ErrorContains(t, err, "has no user no-such-user")
}
