package session

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/spec"
)

// Refresh brings the checkout into a kept sandbox. Edits that were made inside it are saved as a patch first.
func (f *Files) Refresh(ctx context.Context, last workspace.LastRun) (workspace.Refreshed, error) {
	// Where the checkout is the workspace, the last run has pulled all that belongs there.
	if !f.inPlace {
		if err := f.PullReadable(ctx); err != nil {
			return workspace.Refreshed{}, err
		}
	}
	done, err := f.local.Refresher().Refresh(ctx, last, f.saveEdits)
	paths := slices.DeleteFunc(slices.Concat(done.Changed, done.Removed), func(file string) bool { return !spec.Workspace{Root: f.above}.Holds(file) })
	if err != nil || len(paths) == 0 {
		return done, err
	}
	return done, f.Push(ctx, paths...)
}

// saveEdits names the patch after its content, so that a step which makes the same edit in every run leaves only one.
func (f *Files) saveEdits(edits *workspace.Changes) error {
	partial := filepath.Join(f.env.Store.Root, "patches", f.id+".partial")
	sum, err := writePatch(partial, edits)
	if err != nil {
		return err
	}
	patch := filepath.Join(filepath.Dir(partial), fmt.Sprintf("%s-%.4x.patch", f.id, sum))
	if err := os.Rename(partial, patch); err != nil {
		return err
	}
	what := edits.Entries[0].Path
	if more := len(edits.Entries) - 1; more > 0 {
		what += fmt.Sprintf(" and %d more", more)
	}
	f.events.Warnf("%s had been changed inside the sandbox, and this run tests the checkout instead\nThe changes are saved. To take them into the checkout: git apply %s", what, patch)
	return nil
}

// Empty removes all that is in one folder of a copied workspace, whoever wrote it. No container may be using it.
func (f *Files) Empty(ctx context.Context, folder string) error {
	// A carried workspace loses there only what was seen here.
	if f.Carried() {
		if err := f.PullReadable(ctx); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(f.local.Top())
	if err != nil {
		return err
	}
	defer root.Close()
	inTop := f.local.FromTop(folder)
	err = f.reclaiming(ctx, func() error {
		names, err := workspace.Foreign(f.local.Top())
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(filepath.ToSlash(name)+"/", inTop+"/") })
		if err == nil && len(names) > 0 {
			return foreignError(f.local.Top(), names)
		}
		return cmp.Or(err, root.RemoveAll(inTop), root.MkdirAll(inTop, 0o755))
	})
	if err != nil {
		return err
	}
	return f.reclaiming(ctx, func() error { return f.Push(ctx, folder) })
}
