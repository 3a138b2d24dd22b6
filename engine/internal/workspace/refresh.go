package workspace

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Follows reports whether the workspace knows how the checkout looked, which one from an archive does not.
func (w *Workspace) Follows() bool { return w.record.Ref == "" && exists(w.path(treeIndex)) }

// source is what the strategy takes from the checkout.
func (w *Workspace) source(ctx context.Context) mirror.Source {
	if w.record.Strategy == GitWorktree {
		w.loadRules(ctx)
		return withoutIgnored(w.view(), w.rules)
	}
	return w.view()
}

func (w *Workspace) loadRules(ctx context.Context) {
	if w.rules == nil {
		w.rules = w.ignoreRules(ctx)
	}
}

// fromSource is the reverse of fromRoot. A path above the source begins with "..".
func (r record) fromSource(paths []string) []string {
	short := make([]string, len(paths))
	for i, rel := range paths {
		rel, _ = filepath.Rel(r.subfolder(), rel) // both are relative
		short[i] = filepath.ToSlash(rel)
	}
	return short
}

// Behind names what has changed in the checkout since the copy was made or refreshed, less what git ignores.
func (w *Workspace) Behind(ctx context.Context) ([]string, error) {
	if !w.Follows() || !exists(w.path(baseDir)) {
		return nil, nil
	}
	stale, err := mirror.Stale(ctx, w.source(ctx), mirror.Load(w.path(treeIndex)))
	if err != nil || len(stale) == 0 {
		return nil, err
	}
	sides, err := w.openSides()
	if err != nil {
		return nil, err
	}
	defer sides.close()
	w.loadRules(ctx)
	ignored := w.rules.In(w.record.Root)
	return w.record.fromSource(slices.DeleteFunc(stale, func(rel string) bool {
		isDir := sides.base.isFolder(rel) || sides.checkout.isFolder(rel)
		return ignored(rel, isDir) || same(sides.base.entry(rel), sides.checkout.entry(rel))
	})), nil
}

// Past is what the last run knew of a workspace.
type Past struct {
	// Ended is when it ended, by the clock of the files. What was written later is somebody's edit.
	Ended time.Time
	// Provisioned is set unless the tree was too large to look over. Written is as for [Checkpoint.Written].
	Provisioned bool
	Written     []string
	// Entered is set if somebody has run a command in the sandbox since. Then any tree is looked over.
	Entered bool
	// Disposable is set if the files that its steps added are of no value.
	Disposable bool
	// InUse holds the parts of the source that services and processes may write to.
	InUse []string
}

// Refreshed is what [Workspace.Refresh] did. Its paths are relative to the source.
type Refreshed struct {
	// Changed holds what differs from before, and Removed what steps had left.
	Changed, Removed []string
	// Unprovisioned is set if something that provisioning wrote is gone.
	Unprovisioned bool
}

// Refresh makes a tracked workspace what a new one would be, but for what provisioning wrote, what is in use, what
// git ignores, and caches. It gives save the edits that it is about to take back. Diff and Apply start from here.
func (w *Workspace) Refresh(ctx context.Context, past Past, save func(*Changes) error) (Refreshed, error) {
	w.index = mirror.Load(w.path(treeIndex))
	if w.index.Children == nil {
		return Refreshed{}, errors.New("the index of its files is lost")
	}
	source, tree := w.source(ctx), ""
	stale, err := mirror.Stale(ctx, source, w.index)
	if err != nil {
		return Refreshed{}, err
	}
	var done Refreshed
	if w.record.Strategy != None {
		tree = w.path(treeDir)
		edited, err := w.takeBack(ctx, past, stale, save, &done)
		if err != nil {
			return done, err
		}
		stale = append(stale, edited...)
	}
	var changed []string
	if len(stale) > 0 {
		if changed, err = mirror.Follow(ctx, source, tree, w.index, stale); err != nil {
			return done, err
		}
		if err := w.index.Save(w.path(treeIndex)); err != nil {
			return done, err
		}
	}
	done.Changed = append(done.Changed, w.record.fromSource(changed)...)
	if tree == "" || len(changed) == 0 && w.record.Strategy != GitWorktree {
		return done, nil
	}
	return done, w.moveBase(ctx, changed)
}

// takeBack saves the edits and removes the new files. It returns the paths that are to be copied again.
func (w *Workspace) takeBack(ctx context.Context, past Past, stale []string, save func(*Changes) error, done *Refreshed) ([]string, error) {
	sides, err := w.openSides()
	if err != nil {
		return nil, err
	}
	defer sides.close()
	s := sorting{sides: sides, past: past, inUse: w.record.fromRoot(past.InUse), edits: map[string]delta{}}
	for _, rel := range stale {
		s.eachFile(rel, s.noteOverwritten)
	}
	if past.Provisioned || past.Entered {
		w.loadRules(ctx)
		s.skip = withoutIgnored(mirror.Source{Dir: w.path(treeDir), Skip: w.view().Skip}, w.rules).Skip
		// Where a service has made a folder unreadable, only what is about to be overwritten is known.
		if differences, err := w.differences(w.record.fromRoot(w.record.Cache), math.MaxInt); err == nil {
			s.sort(differences)
		}
	}
	if err := errors.Join(sides.tree.err, sides.base.err); err != nil {
		return nil, err
	}
	var deltas []delta
	for rel, edit := range s.edits {
		if !same(edit.after, sides.checkout.file(rel)) { // an edit that was applied is not lost
			deltas = append(deltas, edit)
		}
	}
	if len(deltas) > 0 {
		w.loadRules(ctx)
		paired, err := pairRenames(ctx, deltas)
		if err != nil {
			return nil, err
		}
		changes, err := newChanges(paired, w.rules.Prefix)
		if err == nil {
			err = save(changes)
		}
		if err != nil {
			return nil, err
		}
	}
	var again, added []string
	for rel := range s.edits {
		if node := w.index.At(rel); node == nil {
			added = append(added, rel)
		} else if again = append(again, rel); !node.Mode.IsDir() {
			*node = mirror.Node{Mode: node.Mode}
		}
	}
	for _, rel := range slices.Concat(added, s.leftovers) {
		_ = mirror.Revert(w.view(), w.path(treeDir), w.index, rel) // What a container wrote may not be ours to remove.
	}
	done.Changed, done.Removed, done.Unprovisioned = w.record.fromSource(added), w.record.fromSource(s.leftovers), s.unprovisioned
	return again, nil
}

// sorting tells the edits in a tree from what steps left, and from what is to stay.
type sorting struct {
	sides sides
	past  Past
	inUse []string
	skip  func(rel string, isDir bool) bool

	edits map[string]delta
	// leftovers holds the outermost new files and folders that are to go.
	leftovers     []string
	unprovisioned bool
}

// eachFile visits the files at or below a path, in the tree and in the base.
func (s *sorting) eachFile(top string, visit func(rel string)) {
	if !s.sides.tree.isFolder(top) || !s.sides.base.isFolder(top) {
		visit(top)
	}
	for _, side := range []*side{s.sides.tree, s.sides.base} {
		side.walk(top, func(rel string, info fs.FileInfo) bool {
			if s.skip != nil && s.skip(rel, info.IsDir()) {
				return false
			} else if !info.IsDir() {
				visit(rel)
			}
			return true
		})
	}
}

// noteOverwritten passes over what only the sandbox has: Follow leaves that alone.
func (s *sorting) noteOverwritten(rel string) {
	if s.sides.base.stat(rel) != nil || s.sides.checkout.stat(rel) != nil || s.sides.checkout.file(path.Dir(rel)) != nil {
		s.noteEdit(rel)
	}
}

func (s *sorting) noteEdit(rel string) (differs bool) {
	edit := delta{rel, rel, s.sides.base.file(rel), s.sides.tree.file(rel)}
	if same(edit.before, edit.after) {
		return false
	}
	s.edits[rel] = edit
	return true
}

func (s *sorting) sort(differences []string) {
	for _, top := range differences {
		isNew, inUse, written := s.sides.base.stat(top) == nil, overlaps(s.inUse, top), overlaps(s.past.Written, top)
		if isNew && inUse {
			continue
		}
		// Without a checkpoint, nothing tells what provisioning wrote from what tests did.
		stays := inUse || written || !s.past.Provisioned
		s.eachFile(top, func(rel string) {
			recent := !mirror.ChangeTime(filepath.Join(s.sides.tree.root.Name(), rel)).Before(s.past.Ended)
			valuable := !stays && (!isNew || !s.past.Disposable)
			if (recent || valuable) && s.noteEdit(rel) && written {
				s.unprovisioned = true
			}
		})
		if isNew && !stays {
			s.leftovers = append(s.leftovers, top)
		}
	}
	for _, rel := range s.past.Written {
		if s.sides.base.stat(rel) == nil && s.sides.tree.stat(rel) == nil && !overlaps(s.inUse, rel) {
			s.unprovisioned = true
		}
	}
}

func overlaps(paths []string, rel string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return other == "." || within(rel, other) || within(other, rel) })
}

// moveBase makes the checkout of today the state at creation. Earlier applies are part of it.
func (w *Workspace) moveBase(ctx context.Context, changed []string) error {
	if len(changed) > 0 {
		index := mirror.Load(w.path(baseIndex))
		if _, err := mirror.Follow(ctx, mirror.Source{Dir: w.path(treeDir), Frozen: true}, w.path(baseDir), index, changed); err != nil {
			return err
		}
		if err := index.Save(w.path(baseIndex)); err != nil {
			return err
		}
		w.record.Applies = 0
	}
	if repo, ok := git.Find(w.record.Root); ok {
		was := w.record.Commit
		w.record.Commit = repo.Resolve(ctx, "HEAD")
		if w.record.Strategy == GitWorktree && w.record.Commit != was {
			parts, err := repo.Parts(ctx, "")
			if err == nil {
				err = w.borrow(ctx, parts)
			}
			if err != nil {
				return err
			}
		}
	}
	return w.record.write(w.home, false)
}

// sides are the three trees that a refresh reads.
type sides struct{ checkout, base, tree *side }

func (w *Workspace) openSides() (sides, error) {
	checkout, checkoutErr := openSide(w.record.Root)
	base, baseErr := openSide(w.path(baseDir))
	tree, treeErr := openSide(w.path(treeDir))
	opened := sides{checkout, base, tree}
	err := errors.Join(checkoutErr, baseErr, treeErr)
	if err != nil {
		opened.close()
	}
	return opened, err
}

func (s sides) close() {
	for _, side := range []*side{s.checkout, s.base, s.tree} {
		if side.root != nil {
			side.root.Close()
		}
	}
}
