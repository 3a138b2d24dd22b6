package workspace

import (
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

const (
	preferOurs   = "ours"
	preferTheirs = "theirs"
)

// layout turns the files that the checkout should end up with into edits, those of folders included.
type layout struct {
	checkout  *side
	prefer    string
	want      map[string]*version // nil deletes
	origins   map[string]string   // the old paths of renamed files
	conflicts []string
}

func newLayout(checkout *side, prefer string) *layout {
	return &layout{checkout: checkout, prefer: prefer, want: map[string]*version{}, origins: map[string]string{}}
}

// conflict notes a conflict that no preference resolves, and reports whether the sandbox's side wins.
func (l *layout) conflict(rel string) bool {
	if l.prefer == "" {
		l.conflicts = append(l.conflicts, rel)
	}
	return l.prefer == preferTheirs
}

func (l *layout) removes(rel string) bool {
	v, ok := l.want[rel]
	return ok && v == nil
}

// edits completes the plan. Model gives the mode of a new folder, and
// prunable says whether one that has lost its last file goes too.
func (l *layout) edits(model func(dir string) fs.FileMode, prunable func(dir string) bool) ([]edit, *ConflictError) {
	for l.resolveObstacles() {
		continue
	}
	if len(l.conflicts) > 0 {
		slices.Sort(l.conflicts)
		return nil, &ConflictError{Paths: slices.Compact(l.conflicts)}
	}
	l.pruneFolders(l.addFolders(model), prunable)
	var edits []edit
	for _, rel := range slices.Sorted(maps.Keys(l.want)) {
		if before := l.checkout.entry(rel); !same(before, l.want[rel]) {
			edits = append(edits, edit{storedPath(rel), before, l.want[rel]})
		}
	}
	return edits, nil
}

// resolveObstacles resolves conflicts between files and folders. It reports whether it gave up a
// rename, as the file that then stays may be in the way of another.
func (l *layout) resolveObstacles() (again bool) {
	for _, rel := range slices.Sorted(maps.Keys(l.want)) {
		if l.want[rel] == nil {
			continue
		}
		for _, obstacle := range l.obstacles(rel) {
			switch {
			case !l.conflict(obstacle):
				delete(l.want, rel)
				if from, ok := l.origins[rel]; ok && l.prefer == preferOurs {
					delete(l.want, from)
					again = true
				}
			case l.restorable(obstacle):
				l.want[obstacle] = nil
			default:
				l.conflicts = append(l.conflicts, obstacle)
			}
		}
	}
	return again
}

// restorable reports whether an entry may be removed on request: a rollback can bring it back, and it is not git's.
func (l *layout) restorable(rel string) bool {
	return mirror.Copyable(l.checkout.stat(rel).Mode()) && !strings.Contains("/"+strings.ToLower(rel)+"/", "/.git/")
}

// obstacles returns what the checkout has in the way of rel, and will not lose anyway.
func (l *layout) obstacles(rel string) []string {
	var found []string
	note := func(other string, info fs.FileInfo) bool {
		if info != nil && !info.IsDir() && !l.removes(other) && !l.want[other].isFolder() {
			found = append(found, other)
		}
		return true
	}
	for dir := range parents(rel) {
		note(dir, l.checkout.stat(dir))
	}
	if info := l.checkout.stat(rel); info != nil && !mirror.Copyable(info.Mode()) {
		note(rel, info)
	}
	if !l.want[rel].isFolder() {
		l.checkout.walk(rel, note)
	}
	return found
}

// addFolders plans the folders that new files need, and the end of those that files replace. It returns the former.
func (l *layout) addFolders(model func(dir string) fs.FileMode) map[string]bool {
	needed := map[string]bool{}
	for rel, v := range maps.Clone(l.want) {
		if v == nil {
			continue
		}
		for dir := range parents(rel) {
			needed[dir] = true
			if !l.checkout.isFolder(dir) && l.want[dir] == nil {
				l.want[dir] = &version{Mode: fs.ModeDir | model(dir)}
			}
		}
		if !v.isFolder() {
			l.checkout.walk(rel, func(inside string, _ fs.FileInfo) bool {
				l.want[inside] = nil
				return true
			})
		}
	}
	return needed
}

func (l *layout) pruneFolders(needed map[string]bool, prunable func(dir string) bool) {
	candidates := map[string]bool{}
	for rel := range l.want {
		for dir := range parents(rel) {
			if _, planned := l.want[dir]; !planned && !needed[dir] && prunable(dir) {
				candidates[dir] = true
			}
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(candidates))) {
		stays := func(name string) bool { return !l.removes(path.Join(dir, name)) }
		if l.checkout.isFolder(dir) && !slices.ContainsFunc(slices.Collect(maps.Keys(l.checkout.list(dir))), stays) {
			l.want[dir] = nil
		}
	}
}

// parents yields the folders above a path, nearest first.
func parents(rel string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := path.Dir(rel); dir != "." && yield(dir); {
			dir = path.Dir(dir)
		}
	}
}
