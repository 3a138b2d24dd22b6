package filewatch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

// tree is an index of the files that matter. Links are files to it.
type tree struct {
	scope *scope
	// changed is told of each difference found, and whether the path was in the index before.
	changed func(path string, existed bool)

	// gitIgnores is renewed before each look, as a .gitignore may have changed.
	gitIgnores ignore.Test

	watches watches // nil when polling
	folders map[string]folder
	tops    []string
	moved   bool  // whether a folder was moved since the watches were repaired
	failure error // why events cannot be relied on
}

// folder holds the entries that matter, by name.
type folder map[string]entry

type entry struct {
	interest interest
	isFolder bool
	stamp    stamp // only of files, when polling
}

// rebuild builds a new index and reports nothing.
func (t *tree) rebuild(w watches) {
	if w != nil {
		for _, path := range w.WatchList() {
			_ = w.Remove(path) // It may have ended by itself.
		}
	}
	changed := t.changed
	*t = tree{scope: t.scope, changed: func(string, bool) {}, watches: w, folders: map[string]folder{}, tops: t.scope.tops()}
	t.scanAll()
	t.changed = changed
}

func (t *tree) scanAll() {
	t.gitIgnores = t.scope.git.In(t.scope.root)
	var scanned []string
	for _, top := range t.tops {
		covered := slices.ContainsFunc(scanned, func(other string) bool { _, ok := below(other, top); return ok })
		if covered && t.has(top) {
			continue
		}
		if t.folders[top] == nil {
			t.open(top)
		}
		t.scan(top)
		scanned = append(scanned, top)
	}
}

func (t *tree) has(path string) bool {
	return t.folders[filepath.Dir(path)][filepath.Base(path)].interest != pruned
}

func (t *tree) size() (entries int) {
	for _, f := range t.folders {
		entries += len(f)
	}
	return entries
}

// follow corrects the index where events point.
func (t *tree) follow(hints []fsnotify.Event) {
	t.gitIgnores = t.scope.git.In(t.scope.root)
	for _, hint := range slices.Compact(hints) {
		path := hint.Name
		if t.folders[path] != nil && hint.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename) {
			if slices.Contains(t.tops, path) {
				t.failure = fmt.Errorf("%s was moved or removed", path)
				return
			}
			t.moved = true
			t.forget(path) // Whatever has this name now is another folder.
		}
		t.check(path, true)
		if parent := filepath.Dir(path); filepath.Base(path) == ignore.File && t.folders[parent] != nil {
			t.scan(parent)
		} else if t.folders[path] != nil && hint.Has(fsnotify.Chmod) { // It may have become readable.
			t.watch(path)
			t.scan(path)
		}
	}
}

// check looks at one path. touched says that a file there has changed, whatever it looks like.
func (t *tree) check(path string, touched bool) {
	if t.folders[filepath.Dir(path)] == nil {
		return
	}
	if info, err := os.Lstat(path); err != nil {
		t.forget(path)
	} else if t.update(path, fs.FileInfoToDirEntry(info), touched) {
		t.scan(path)
	}
}

// scan compares a folder, and all under it, with the index.
func (t *tree) scan(path string) {
	listing, _ := os.ReadDir(path) // What cannot be listed is as good as gone.
	present := make(map[string]bool, len(listing))
	for _, item := range listing {
		present[item.Name()] = true
	}
	for name := range t.folders[path] {
		if !present[name] {
			t.forget(filepath.Join(path, name))
		}
	}
	for _, item := range listing {
		child := filepath.Join(path, item.Name())
		t.update(child, item, false)
		if t.folders[child] != nil && t.has(child) {
			t.scan(child)
		}
	}
}

// update puts what is at path into the index, and reports whether it is a new folder.
func (t *tree) update(path string, item fs.DirEntry, touched bool) (opened bool) {
	parent, name := t.folders[filepath.Dir(path)], item.Name()
	now := entry{interest: t.scope.interestIn(path, item.IsDir(), t.gitIgnores), isFolder: item.IsDir()}
	if item.Type()&(fs.ModeSocket|fs.ModeNamedPipe|fs.ModeDevice) != 0 {
		now.interest = pruned
	}
	if was, ok := parent[name]; ok && (was.isFolder != now.isFolder || now.interest == pruned) {
		t.forget(path)
	}
	if now.interest == pruned {
		return false
	}
	was, existed := parent[name]
	if !now.isFolder && t.watches == nil {
		now.stamp, touched = restamp(path, was.stamp)
	}
	parent[name] = now
	if now.interest == watched && (!existed || touched && !now.isFolder) {
		t.changed(path, existed)
	}
	if opened = now.isFolder && t.folders[path] == nil; opened {
		t.open(path)
	}
	return opened
}

// open watches a folder before it is listed, so that nothing falls between the two.
func (t *tree) open(path string) {
	t.folders[path] = folder{}
	t.watch(path)
}

func (t *tree) watch(path string) {
	if t.watches == nil || t.failure != nil {
		return
	}
	err := t.watches.Add(path)
	// If the folder is gone or closed to us, its parent's events tell when that changes.
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR) {
		t.failure = err
	}
}

// forget takes a path, and all under it, out of the index.
func (t *tree) forget(path string) {
	if !t.has(path) {
		return
	}
	if f := t.folders[path]; f != nil {
		for name := range f {
			t.forget(filepath.Join(path, name))
		}
		delete(t.folders, path)
		if t.watches != nil {
			_ = t.watches.Remove(path) // It may have ended by itself.
		}
	}
	entries, name := t.folders[filepath.Dir(path)], filepath.Base(path)
	if entries[name].interest == watched {
		t.changed(path, true)
	}
	delete(entries, name)
}

// repairWatches is needed because a watch belongs to a folder, not to its name: one
// that was found under its new name before the old was forgotten has lost its watch.
func (t *tree) repairWatches() {
	if !t.moved {
		return
	}
	t.moved = false
	active := t.watches.WatchList()
	slices.Sort(active)
	var unwatched []string
	for path := range t.folders {
		if _, ok := slices.BinarySearch(active, path); !ok {
			unwatched = append(unwatched, path)
		}
	}
	for _, path := range unwatched {
		t.forget(path)
		t.check(path, true)
	}
}
