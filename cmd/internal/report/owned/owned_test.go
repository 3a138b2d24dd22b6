package owned

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func files(text string, names ...string) []File {
	var all []File
	for _, name := range names {
		all = append(all, File{name, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		}})
	}
	return all
}

func put(t *testing.T, dir, name, text string) {
	assert.NilError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	assert.NilError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

// contents lists folders, and files with their text.
func contents(t *testing.T, dir string) string {
	var all []string
	assert.NilError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(filepath.Join(dir, name)); err == nil && entry.Type().IsRegular() && name != manifestName {
			all = append(all, name+"="+string(data))
		} else if name != "." && name != manifestName {
			all = append(all, name)
		}
		return err
	}))
	return strings.Join(all, " ")
}

func TestReplacesOnlyItsOwn(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "logs/notes", "mine")
	assert.NilError(t, Replace(dir, files("old", "index", "logs/a/é 1", "logs/edited", "turns")))
	put(t, dir, "logs/edited", "mine")
	assert.NilError(t, Replace(dir, files("new", "index", "turns/folder")))
	assert.Equal(t, contents(t, dir), "index=new logs logs/edited=mine logs/notes=mine turns turns/folder=new")
	assert.NilError(t, Replace(dir, files("last", "turns")))
	assert.Equal(t, contents(t, dir), "logs logs/edited=mine logs/notes=mine turns=last")
}

func TestChangesNothingIfAFileIsInTheWay(t *testing.T) {
	for _, name := range []string{"index", "added", "added/inside", manifestName} {
		dir := t.TempDir()
		assert.NilError(t, Replace(dir, files("old", "index", "other")))
		put(t, dir, name, "mine")
		before := contents(t, dir)
		assert.ErrorContains(t, Replace(dir, files("new", "other", "index", "added")), "cuebox did not write it")
		assert.Equal(t, contents(t, dir), before)
	}
}

func TestStaysInsideItsFolder(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	put(t, outside, "file", "mine")
	put(t, dir, manifestName, manifestHeader+unfinished+` "../`+filepath.Base(outside)+`/file"`+"\n"+unfinished+` "logs/file"`)
	if err := os.Symlink(outside, filepath.Join(dir, "logs")); err != nil {
		t.Skip("links cannot be made here:", err)
	}
	assert.ErrorContains(t, Replace(dir, files("new", "logs/new")), "escapes")
	assert.NilError(t, Replace(dir, files("new", "index")))
	assert.Equal(t, contents(t, outside), "file=mine")
}

func TestRecoversFromFailuresAndCrashes(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("unreadable")
	put(t, dir, "index", "half")
	put(t, dir, manifestName, manifestHeader+unfinished+` "index"`+"\n")
	broken := File{"broken", func(io.Writer) error { return failure }}
	assert.ErrorIs(t, Replace(dir, append([]File{broken}, files("new", "index")...)), failure)
	assert.Equal(t, contents(t, dir), "index=new")
}
