package workspace

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Foreign lists, from Dir, the topmost folders of other users that this one cannot read or write,
// and the files of theirs that it cannot read. Collect, Diff and Rollback would fail on them.
// What this user owns and cannot read, it makes readable on the way.
func (w *Workspace) Foreign() ([]string, error) {
	if w.record.Strategy == None {
		return nil, nil // What lies in the user's own checkout is not ours to reclaim.
	}
	return findForeign(w.Dir(), blocksUse)
}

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
	if os.Geteuid() <= 0 || !exists(dir) { // Nothing is closed to root, and Windows has no such owners.
		return nil, nil
	}
	var paths []string
	visit := func(parent *os.Root, rel string, info fs.FileInfo) error {
		switch {
		case !mirror.Owned(info) && blocks(parent, info):
			paths = append(paths, rel)
			return fs.SkipDir
		case mirror.Owned(info) && info.IsDir() && info.Mode()&0o500 != 0o500:
			return parent.Chmod(info.Name(), info.Mode()|0o500)
		case mirror.Owned(info) && info.Mode().IsRegular() && info.Mode()&0o400 == 0:
			return parent.Chmod(info.Name(), info.Mode()|0o400)
		}
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	info, err := parent.Lstat(filepath.Base(dir))
	if err == nil {
		err = visit(parent, ".", info)
	}
	if len(paths) > 0 {
		return paths, nil
	}
	if err == nil {
		err = mirror.Walk(dir, visit)
	}
	return paths, err
}
