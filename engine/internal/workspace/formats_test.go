//go:build unix

package workspace

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// The files under testdata/format1 were written by the first version of each format, and never change.
// In all of them a sandbox has turned the file "a" from "old" into "new".

func storedProject(t *testing.T, checkout files) project {
	t.Helper()
	p := newProject(t, checkout)
	stored := read(t, "testdata/format1/store")
	for name, content := range stored {
		if filepath.Ext(name) == ".json" {
			stored[name] = strings.ReplaceAll(content, "/checkout", p.source)
		}
	}
	stored.write(t, p.store.dir)
	return p
}

func TestStoredWorkspaceOpens(t *testing.T) {
	t.Parallel()
	p := storedProject(t, files{"a": "new\n", "same": "same\n"})
	assert.Assert(t, strings.HasPrefix(p.recover(), "finished"))
	w, err := p.store.Open("box")
	assert.NilError(t, err)
	assert.Equal(t, mirror.Load(w.path(treeIndex)).Child("a").To.Size, int64(len("old\n")))
	assert.Equal(t, summary(t, w.Diff), "modified a")
	assert.Equal(t, summary(t, w.Unapplied), "")
	assert.NilError(t, w.Rollback(t.Context()))
	holds(t, p.source, files{"a": "old\n", "same": "same\n"})
}

func TestNewerFormatsAreRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"live/box/workspace.json", "live/box/applied/0/apply.json", "journal/box.json"} {
		p := storedProject(t, files{"a": "new\n"})
		files{name: `{"format": 2, "root": 7}`}.write(t, p.store.dir)
		w, err := p.store.Open("box")
		if err == nil {
			err = w.Rollback(t.Context())
		}
		assert.ErrorContains(t, err, "has format 2 and this cuebox reads format 1")
		holds(t, p.source, files{"a": "new\n"})
	}
}

func TestDamagedIndexCostsOnlyTime(t *testing.T) {
	t.Parallel()
	p := newProject(t, files{"a": "old"})
	w := p.sandbox(files{"a": "new", "../" + treeIndex: "junk", "../" + baseIndex: "junk"})
	assert.Equal(t, summary(t, w.Diff), "modified a")
	p.release("box")
	holds(t, p.sandbox(nil).Dir(), files{"a": "old"})
}

func TestStoredArchiveOpens(t *testing.T) {
	t.Parallel()
	archive, err := os.ReadFile("testdata/format1/archive.tar")
	assert.NilError(t, err)
	p := newProject(t, nil)
	for name, damaged := range map[string][]byte{
		"empty":       nil,
		"cut short":   archive[:len(archive)/2],
		"no checksum": archive[:bytes.LastIndex(archive, []byte(checksumFile))],
		"content":     bytes.Replace(archive, []byte("new\n"), []byte("now\n"), 1),
		"header":      bytes.Replace(archive, []byte("tree/same"), []byte("../../out"), 1),
		"not a tar":   slices.Repeat([]byte("junk"), 500),
	} {
		_, err := p.store.Restore(t.Context(), "box", bytes.NewReader(damaged))
		assert.ErrorIs(t, err, errDamaged, name)
		holds(t, p.store.dir, files{"live/": "", "trash/": ""})
	}
	w, err := p.store.Restore(t.Context(), "box", bytes.NewReader(archive))
	assert.NilError(t, err)
	holds(t, w.Dir(), files{"a": "new\n", "same": "same\n"})
	assert.Equal(t, summary(t, w.Diff), "modified a")
}

func TestRestoredWorkspaceApplies(t *testing.T) {
	t.Parallel()
	p := newRepository(t, files{"a": poem(), "same": "1"})
	w := p.create("box", Options{Strategy: GitWorktree, Track: true})
	files{"a": poem("one", "1")}.write(t, w.Dir())
	var archive bytes.Buffer
	assert.NilError(t, w.Archive(t.Context(), &archive))
	p.release("box")

	w, err := p.store.Restore(t.Context(), "again", &archive)
	assert.NilError(t, err)
	assert.Equal(t, runGit(t, w.Dir(), "status", "--short"), " M a")
	assert.NilError(t, os.WriteFile(w.Dir()+"/same", []byte("2"), 0))
	files{"a": poem("ten", "10")}.write(t, p.source)
	p.apply(w, ApplyOptions{})
	holds(t, p.source, files{"a": poem("one", "1", "ten", "10"), "same": "2"})

	assert.ErrorIs(t, p.create("none", Options{Strategy: None}).Archive(t.Context(), &archive), ErrNoCopy)
}
