package workspace

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// anyBelow reports whether something in a folder of root passes a test, or cannot be read. It is given paths from that folder.
func anyBelow(root, folder string, test func(rel string, info fs.FileInfo) bool) bool {
	dir := filepath.Join(root, filepath.FromSlash(folder))
	top, err := os.Lstat(dir)
	if err != nil || !top.IsDir() {
		return false
	}
	return test(".", top) || mirror.Walk(dir, func(_ *os.Root, rel string, info fs.FileInfo) error {
		if test(rel, info) {
			return fs.ErrExist // any error ends the walk
		}
		return nil
	}) != nil
}

// ArchiveLoses reports whether a folder from Dir has owners or modes that Archive would not keep.
func (w *Workspace) ArchiveLoses(folder string) bool {
	return anyBelow(w.Dir(), folder, func(_ string, info fs.FileInfo) bool {
		return !mirror.Owned(info) || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0
	})
}

// WrittenTo reports whether a file in a folder from Dir is not as at creation, whatever git ignores. It needs Options.Track.
func (w *Workspace) WrittenTo(folder string) bool {
	base := filepath.Join(w.path(baseDir), filepath.FromSlash(path.Join(w.record.subfolder(), folder)))
	return anyBelow(w.Dir(), folder, func(rel string, info fs.FileInfo) bool {
		was, err := os.Lstat(filepath.Join(base, filepath.FromSlash(rel)))
		return info.Mode().IsRegular() && (err != nil || was.Size() != info.Size() || !was.ModTime().Equal(info.ModTime()))
	})
}
