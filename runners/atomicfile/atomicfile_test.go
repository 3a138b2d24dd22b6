package atomicfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/robustio"
	"golang.org/x/sync/errgroup"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/atomicfile"
)

func TestReadersNeverSeeAPart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	const size = 1 << 16
	assert.NilError(t, atomicfile.Write(path, make([]byte, size), 0o600, true))
	var writers errgroup.Group
	for i := range byte(50) {
		writers.Go(func() error { return atomicfile.Write(path, bytes.Repeat([]byte{i}, size), 0o600, false) })
		data, err := robustio.ReadFile(path)
		assert.NilError(t, err)
		assert.Equal(t, bytes.Count(data, data[:min(1, len(data))]), size)
	}
	assert.NilError(t, writers.Wait())
}

func TestAFailureLeavesNoDraft(t *testing.T) {
	dir := t.TempDir()
	assert.NilError(t, os.MkdirAll(filepath.Join(dir, "folder", "inside"), 0o700))
	assert.Assert(t, atomicfile.Write(filepath.Join(dir, "folder"), []byte("x"), 0o600, false) != nil)
	left, err := os.ReadDir(dir)
	assert.NilError(t, err)
	assert.Equal(t, len(left), 1)
}
