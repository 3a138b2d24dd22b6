package workspace

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// triage tells the edits in a tree from what steps left, and from what is to stay.
type triage struct {
	sides sides
	last  LastRun
	inUse []string
	skip  func(rel string, isDir bool) bool

	edits map[string]delta
	// leftovers holds the outermost new files and folders that are to go.
	leftovers       []string
	lostProvisioned bool
}

// eachFile visits the files at or below a path, in the tree and in the base.
func (t *triage) eachFile(top string, visit func(rel string)) {
	if !t.sides.tree.isFolder(top) || !t.sides.base.isFolder(top) {
		visit(top)
	}
	for _, side := range []*side{t.sides.tree, t.sides.base} {
		side.walk(top, func(rel string, info fs.FileInfo) bool {
			if t.skip != nil && t.skip(rel, info.IsDir()) {
				return false
			} else if !info.IsDir() {
				visit(rel)
			}
			return true
		})
	}
}

// noteOverwritten passes over what only the sandbox has: Follow leaves that alone.
func (t *triage) noteOverwritten(rel string) {
	if t.sides.base.stat(rel) != nil || t.sides.checkout.stat(rel) != nil || t.sides.checkout.file(path.Dir(rel)) != nil {
		t.noteEdit(rel)
	}
}

func (t *triage) noteEdit(rel string) (differs bool) {
	edit := delta{rel, rel, t.sides.base.file(rel), t.sides.tree.file(rel)}
	if same(edit.before, edit.after) {
		return false
	}
	t.edits[rel] = edit
	return true
}

func (t *triage) classify(differences []string) {
	for _, top := range differences {
		isNew, inUse, written := t.sides.base.stat(top) == nil, overlaps(t.inUse, top), overlaps(t.last.Written, top)
		if isNew && inUse {
			continue
		}
		// Without a checkpoint, nothing tells what provisioning wrote from what tests did.
		stays := inUse || written || !t.last.Provisioned
		t.eachFile(top, func(rel string) {
			recent := !mirror.ChangeTime(filepath.Join(t.sides.tree.root.Name(), rel)).Before(t.last.Ended)
			valuable := !stays && (!isNew || !t.last.Disposable)
			if (recent || valuable) && t.noteEdit(rel) && written {
				t.lostProvisioned = true
			}
		})
		if isNew && !stays {
			t.leftovers = append(t.leftovers, top)
		}
	}
	for _, rel := range t.last.Written {
		if t.sides.base.stat(rel) == nil && t.sides.tree.stat(rel) == nil && !overlaps(t.inUse, rel) {
			t.lostProvisioned = true
		}
	}
}

func overlaps(paths []string, rel string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return pathutil.Overlap(rel, other) })
}
