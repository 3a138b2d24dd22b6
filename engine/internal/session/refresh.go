package session

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
)

// Refresh brings the checkout into a kept sandbox. Edits that were made inside it are saved as a patch first.
func (f *Files) Refresh(ctx context.Context, past workspace.Past) (workspace.Refreshed, error) {
	// Where the checkout is the workspace, the last run has pulled all that belongs there.
	if !f.inPlace {
		if err := f.PullReadable(ctx); err != nil {
			return workspace.Refreshed{}, err
		}
	}
	done, err := f.local.Refresh(ctx, past, f.saveEdits)
	paths := slices.DeleteFunc(slices.Concat(done.Changed, done.Removed), func(file string) bool { return !plan.Workspace{Root: f.above}.Holds(file) })
	if err != nil || len(paths) == 0 {
		return done, err
	}
	return done, f.Push(ctx, paths...)
}

// saveEdits names the patch after its content, so that a step which makes the same edit in every run leaves only one.
func (f *Files) saveEdits(edits *workspace.Changes) error {
	partial := filepath.Join(f.env.Store.Root, "patches", f.id+".partial")
	file, err := state.CreateFile(partial)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(edits.WritePatch(io.MultiWriter(file, hash)), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	patch := filepath.Join(filepath.Dir(partial), fmt.Sprintf("%s-%.4x.patch", f.id, hash.Sum(nil)))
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
