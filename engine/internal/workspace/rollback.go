package workspace

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Rollback undoes the last apply and nothing else; if its files have changed since, it returns
// a *ConflictError. With no apply to undo, it puts the workspace back as it was at creation.
func (w *Workspace) Rollback(ctx context.Context) error {
	history, unlock, err := w.begin(ctx, "roll back")
	if err != nil {
		return err
	}
	defer unlock()
	last, remaining := history.last(), len(history)-1
	if last == nil {
		return w.reset(ctx)
	}
	if last.Branch != "" {
		repo, _ := git.Find(w.record.Root)
		if err := repo.DeleteBranch(ctx, last.Branch, last.Commit); err != nil {
			return fmt.Errorf("nothing was rolled back: %w", err)
		}
		return countApplies(w.home, remaining)
	}
	edits, err := last.planUndo(w.record.Root)
	if err != nil {
		return err
	}
	return w.transaction(edits, remaining).run(ctx)
}

// Applied reports whether Rollback would undo an apply, rather than reset the workspace.
func (w *Workspace) Applied() bool {
	r, err := readRecord(w.home)
	return err == nil && r.Applies > 0
}

func (w *Workspace) reset(ctx context.Context) error {
	index := mirror.Load(w.path(baseIndex))
	index.Reverse()
	source, target := mirror.Source{Dir: w.path(baseDir), Frozen: true}, mirror.Target{Dir: w.path(treeDir), InPlace: true}
	if err := mirror.Copy(ctx, source, target, index); err != nil {
		return fmt.Errorf("restore the workspace: %w", err)
	}
	index.Reverse()
	return index.Save(w.path(baseIndex))
}

func (a *application) planUndo(root string) ([]edit, error) {
	checkout, err := openSide(root)
	if err != nil {
		return nil, fmt.Errorf("open the checkout: %w", err)
	}
	defer checkout.root.Close()
	l := newLayout(checkout, "")
	made := map[string]bool{}
	for _, e := range a.Edits {
		rel := string(e.Path)
		switch now := checkout.entry(rel); {
		case e.Before == nil && e.After.isFolder():
			made[rel] = true // It stays if the user has put something in it.
		case same(now, e.After):
			l.want[rel] = e.Before
		case !same(now, e.Before):
			l.conflict(rel)
		}
	}
	edits, conflict := l.edits(func(string) fs.FileMode { return 0o755 }, func(dir string) bool { return made[dir] })
	if checkout.err != nil || conflict == nil {
		return edits, checkout.err
	}
	conflict.Rollback = true
	return nil, conflict
}
