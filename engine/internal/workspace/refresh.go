package workspace

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Refresher brings the checkout's changes into a workspace. Watch mode tells it the paths; for --reuse it looks for them.
type Refresher struct{ workspace *Workspace }

// Refresher returns the workspace's refresher.
func (w *Workspace) Refresher() Refresher { return Refresher{w} }

// CanRefresh reports whether the workspace knows how the checkout looked, which one from an archive does not.
func (r Refresher) CanRefresh() bool {
	return r.workspace.record.Ref == "" && exists(r.workspace.path(treeIndex))
}

// source is what the strategy takes from the checkout.
func (r Refresher) source(ctx context.Context) mirror.Source {
	w := r.workspace
	if w.record.Strategy == GitWorktree {
		w.loadRules(ctx)
		return withoutIgnored(w.view(), w.rules)
	}
	return w.view()
}

// tree is where that goes. It is empty if the checkout itself is the workspace.
func (r Refresher) tree() string {
	if r.workspace.record.Strategy == None {
		return ""
	}
	return r.workspace.path(treeDir)
}

// Sync makes the given files and folders of the source current in a workspace that was created with
// Options.Watch. What steps wrote elsewhere stays. It returns the files whose content, type or mode has
// changed, and the empty folders that have come or gone.
func (r Refresher) Sync(ctx context.Context, paths []string) (changed []string, err error) {
	w := r.workspace
	if paths, err = w.record.cleanPaths(paths); err != nil {
		return nil, err
	}
	w.syncing.Lock()
	defer w.syncing.Unlock()
	changed, err = mirror.Follow(ctx, r.source(ctx), r.tree(), w.index, w.record.fromRoot(paths))
	for i, rel := range changed {
		changed[i], _ = relativeTo(w.record.subfolder(), rel)
	}
	return changed, err
}

// StaleFiles names what has changed in the checkout since the copy was made or refreshed, less what git ignores.
func (r Refresher) StaleFiles(ctx context.Context) ([]string, error) {
	w := r.workspace
	if !r.CanRefresh() || !exists(w.path(baseDir)) {
		return nil, nil
	}
	stale, err := mirror.Stale(ctx, r.source(ctx), mirror.Load(w.path(treeIndex)))
	if err != nil || len(stale) == 0 {
		return nil, err
	}
	sides, err := r.openSides()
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

// LastRun is what is known of the last run in a workspace.
type LastRun struct {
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

// Refreshed is what [Refresher.Refresh] did. Its paths are relative to the source.
type Refreshed struct {
	// Changed holds what differs from before, and Removed what steps had left.
	Changed, Removed []string
	// LostProvisioned is set if something that provisioning wrote is gone.
	LostProvisioned bool
}

// Refresh makes a tracked workspace what a new one would be, but for what provisioning wrote, what is in use, what
// git ignores, and caches. It gives save the edits that it is about to take back. Diff and Apply start from here.
func (r Refresher) Refresh(ctx context.Context, last LastRun, save func(*Changes) error) (Refreshed, error) {
	w := r.workspace
	w.index = mirror.Load(w.path(treeIndex))
	if w.index.Children == nil {
		return Refreshed{}, errors.New("the index of its files is lost")
	}
	source, tree := r.source(ctx), r.tree()
	stale, err := mirror.Stale(ctx, source, w.index)
	if err != nil {
		return Refreshed{}, err
	}
	var done Refreshed
	if tree != "" {
		edited, err := r.revertEdits(ctx, last, stale, save, &done)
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
	return done, r.moveBase(ctx, changed)
}

// revertEdits saves the edits and removes the new files. It returns the paths that are to be copied again.
func (r Refresher) revertEdits(ctx context.Context, last LastRun, stale []string, save func(*Changes) error, done *Refreshed) ([]string, error) {
	w := r.workspace
	sides, err := r.openSides()
	if err != nil {
		return nil, err
	}
	defer sides.close()
	t := triage{sides: sides, last: last, inUse: w.record.fromRoot(last.InUse), edits: map[string]delta{}}
	for _, rel := range stale {
		t.eachFile(rel, t.noteOverwritten)
	}
	if last.Provisioned || last.Entered {
		w.loadRules(ctx)
		t.skip = withoutIgnored(mirror.Source{Dir: w.path(treeDir), Skip: w.view().Skip}, w.rules).Skip
		// Where a service has made a folder unreadable, only what is about to be overwritten is known.
		if differences, err := w.differences(w.record.fromRoot(w.record.Cache), math.MaxInt); err == nil {
			t.classify(differences)
		}
	}
	if err := errors.Join(sides.tree.err, sides.base.err); err != nil {
		return nil, err
	}
	var deltas []delta
	for rel, edit := range t.edits {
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
	for rel := range t.edits {
		if node := w.index.At(rel); node == nil {
			added = append(added, rel)
		} else if again = append(again, rel); !node.Mode.IsDir() {
			*node = mirror.Node{Mode: node.Mode}
		}
	}
	for _, rel := range slices.Concat(added, t.leftovers) {
		_ = mirror.Revert(w.view(), w.path(treeDir), w.index, rel) // What a container wrote may not be ours to remove.
	}
	done.Changed, done.Removed, done.LostProvisioned = w.record.fromSource(added), w.record.fromSource(t.leftovers), t.lostProvisioned
	return again, nil
}

// moveBase makes the checkout of today the state at creation. Earlier applies are part of it.
func (r Refresher) moveBase(ctx context.Context, changed []string) error {
	w := r.workspace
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

func (r Refresher) openSides() (sides, error) {
	w := r.workspace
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
