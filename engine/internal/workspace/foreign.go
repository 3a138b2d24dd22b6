package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Unreadable lists, from Top, the topmost of the wanted files and folders that this user cannot read. It changes nothing.
func (w *Workspace) Unreadable(wanted func(name string, isDir bool) bool) ([]string, error) {
	var paths []string
	err := walkAsUser(w.Top(), func(parent *os.Root, rel string, info fs.FileInfo) error {
		readable := mirror.Readable(parent, info)
		switch {
		case readable && !info.IsDir():
			return nil
		case !wanted(rel, info.IsDir()):
			return fs.SkipDir
		case !readable:
			paths = append(paths, rel)
			return fs.SkipDir
		}
		return nil
	})
	return paths, err
}

// Foreign lists, from dir, the folders of other users that this one cannot read or write,
// and the files of theirs that it cannot read. Rollback would fail on them.
// What this user owns and cannot read, it makes readable on the way.
func Foreign(dir string) ([]string, error) { return findForeign(dir, blocksUse) }

func blocksUse(parent *os.Root, info fs.FileInfo) bool {
	return !mirror.Readable(parent, info) || info.IsDir() && !mirror.Writable(parent, info)
}

// blocksRemoval ignores an empty folder, such as a mount point that an engine made: its parent can drop it.
func blocksRemoval(parent *os.Root, info fs.FileInfo) bool {
	if !info.IsDir() || !blocksUse(parent, info) {
		return false
	}
	entries, err := mirror.List(parent, info.Name())
	return err != nil || len(entries) > 0
}

func findForeign(dir string, blocks func(*os.Root, fs.FileInfo) bool) ([]string, error) {
	var paths []string
	err := walkAsUser(dir, func(parent *os.Root, rel string, info fs.FileInfo) error {
		switch {
		case !mirror.Owned(info) && blocks(parent, info):
			paths = append(paths, rel)
			if !mirror.Readable(parent, info) {
				return fs.SkipDir
			}
		case mirror.Owned(info) && info.IsDir() && info.Mode()&0o500 != 0o500:
			return parent.Chmod(info.Name(), info.Mode()|0o500)
		case mirror.Owned(info) && info.Mode().IsRegular() && info.Mode()&0o400 == 0:
			return parent.Chmod(info.Name(), info.Mode()|0o400)
		}
		return nil
	})
	return paths, err
}

// walkAsUser visits dir, as ".", and all below it, unless nothing there can be closed to this user.
func walkAsUser(dir string, visit mirror.Visit) error {
	if os.Geteuid() <= 0 || !exists(dir) { // Nothing is closed to root, and Windows has no such owners.
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	info, err := parent.Lstat(filepath.Base(dir))
	if err != nil {
		return err
	}
	if err := visit(parent, ".", info); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil {
		return err
	}
	return mirror.Walk(dir, visit)
}
