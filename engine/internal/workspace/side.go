package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// side reads one of the trees in a comparison. It finds a path by listing each folder on the way,
// so it sees nothing through a link, and tells names apart even where the filesystem ignores case.
type side struct {
	root     *os.Root
	listings map[string]map[string]fs.FileInfo
	// copies, if set, holds some of its paths.
	copies *Copies
	// err is the first failure. What could not be read looks missing, so check it before acting.
	err error
}

func openSide(dir string) (*side, error) {
	root, err := os.OpenRoot(dir)
	return &side{root: root, listings: map[string]map[string]fs.FileInfo{}}, err
}

// openTree opens the tree, with the copies of what this user cannot read.
func (w *Workspace) openTree() (*side, error) {
	if w.copies.covers(".") {
		return openSide(w.copies.root.Name())
	}
	s, err := openSide(w.path(treeDir))
	s.copies = w.copies
	return s, err
}

func (s *side) rootOf(rel string) *os.Root {
	if s.copies.covers(rel) {
		return s.copies.root
	}
	return s.root
}

func (s *side) fail(rel string, err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("read %q in %s: %w", rel, s.root.Name(), err)
	}
}

// list returns the entries of a folder by name, and none for anything else.
func (s *side) list(dir string) map[string]fs.FileInfo {
	listing, ok := s.listings[dir]
	if !ok && (dir == "." || s.isFolder(dir)) {
		entries, err := mirror.List(s.rootOf(dir), dir)
		s.fail(dir, err)
		listing = make(map[string]fs.FileInfo, len(entries))
		for _, info := range entries {
			listing[info.Name()] = info
		}
		if s.copies.inUse() && !s.copies.covers(dir) {
			s.listCopies(dir, listing)
		}
		s.listings[dir] = listing
	}
	return listing
}

// listCopies puts the copies in a folder's listing, in place of what they stand for.
func (s *side) listCopies(dir string, listing map[string]fs.FileInfo) {
	maps.DeleteFunc(listing, func(name string, _ fs.FileInfo) bool { return s.copies.covers(path.Join(dir, name)) })
	entries, _ := mirror.List(s.copies.root, dir) // Most folders have none.
	for _, info := range entries {
		if s.copies.covers(path.Join(dir, info.Name())) {
			listing[info.Name()] = info
		}
	}
}

func (s *side) stat(rel string) fs.FileInfo { return s.list(path.Dir(rel))[path.Base(rel)] }

func (s *side) isFolder(rel string) bool {
	info := s.stat(rel)
	return info != nil && info.IsDir()
}

func (s *side) stamp(rel string) mirror.Stamp {
	info := s.stat(rel)
	if info == nil {
		return mirror.Stamp{}
	}
	return mirror.StampOf(filepath.Join(s.root.Name(), path.Dir(rel)), info)
}

// entry returns whatever is at rel.
func (s *side) entry(rel string) *version {
	v, err := readVersion(s.rootOf(rel), rel, s.stat(rel))
	s.fail(rel, err)
	return v
}

// file returns the file or link at rel. As in git, nothing else counts.
func (s *side) file(rel string) *version {
	if v := s.entry(rel); v.isFile() || v.isLink() {
		return v
	}
	return nil
}

// walk visits all below dir, in no fixed order. It enters a folder if visit returns true.
func (s *side) walk(dir string, visit func(rel string, info fs.FileInfo) bool) {
	for name, info := range s.list(dir) {
		if rel := path.Join(dir, name); visit(rel, info) && info.IsDir() {
			s.walk(rel, visit)
		}
	}
}

// files returns the paths of the files and links that skip lets through.
func (s *side) files(ctx context.Context, skip func(rel string, isDir bool) bool) map[string]bool {
	found := map[string]bool{}
	s.walk(".", func(rel string, info fs.FileInfo) bool {
		if ctx.Err() != nil || !mirror.Copyable(info.Mode()) || skip(rel, info.IsDir()) {
			return false
		}
		if !info.IsDir() {
			found[rel] = true
		}
		return true
	})
	s.fail(".", ctx.Err())
	return found
}
