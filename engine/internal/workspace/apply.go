package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// ApplyOptions say how changes reach the user.
type ApplyOptions struct {
	// DryRun finds the changes and the conflicts, and writes nothing.
	DryRun bool
	// Branch names a new branch that gets the changes as a commit. The checkout's files stay as they are.
	Branch string
	// Prefer settles conflicts: "theirs" for the sandbox, "ours" for the checkout.
	Prefer string
}

// Apply merges the sandbox's changes into the checkout, all or none, and returns them.
// With a *ConflictError it returns the changes that it would have made.
// A later Apply brings only what is new, and is refused with ErrApplied if nothing is.
func (w *Workspace) Apply(ctx context.Context, options ApplyOptions) (*Changes, error) {
	if options.Prefer != "" && options.Prefer != preferOurs && options.Prefer != preferTheirs {
		return nil, fmt.Errorf("unknown strategy %q: use theirs (the sandbox wins) or ours (the checkout wins)", options.Prefer)
	}
	history, unlock, err := w.begin(ctx, "apply")
	if err != nil {
		return nil, err
	}
	defer unlock()
	c, err := w.compare(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if options.Branch != "" {
		return brancher{w.record, w.home}.apply(ctx, c, len(history), options)
	}

	earlier := history.toCheckout().last()
	changes, err := c.changesSince(ctx, earlier)
	switch {
	case err != nil:
		return nil, err
	case len(changes.Entries) == 0 && earlier != nil:
		return nil, &MoveError{"apply", ErrApplied}
	case len(changes.Entries) == 0:
		return changes, nil
	}
	edits, err := c.planApply(ctx, w.record.Root, changes, options.Prefer)
	if err != nil || options.DryRun {
		return changes, err
	}
	log := applyLog{w.home}
	if err := log.remember(len(history), c, application{Edits: edits}); err != nil {
		return nil, errors.Join(fmt.Errorf("nothing was applied: %w", err), mirror.RemoveAll(log.dir(len(history))))
	}
	return changes, w.transaction(edits, len(history)+1).run(ctx)
}

// begin checks that an apply or rollback is allowed, takes the lock, and recovers any that was killed.
func (w *Workspace) begin(ctx context.Context, move string) (h history, unlock func(), err error) {
	if err := w.allow(move); err != nil {
		return nil, nil, err
	}
	if unlock, err = w.store.lock(ctx); err != nil {
		return nil, nil, err
	}
	if _, err = w.store.recoverAll(); err == nil {
		h, err = applyLog{w.home}.read()
	}
	if err != nil {
		unlock()
	}
	return h, unlock, err
}

func (c *comparison) planApply(ctx context.Context, root string, changes *Changes, prefer string) ([]edit, error) {
	checkout, err := openSide(root)
	if err != nil {
		return nil, fmt.Errorf("open the checkout: %w", err)
	}
	defer checkout.root.Close()
	m := merger{layout: newLayout(checkout, prefer), sandbox: c}
	if err := m.mergeAll(ctx, changes.deltas); err != nil {
		return nil, err
	}
	edits, conflict := m.edits(
		func(dir string) fs.FileMode { return folderMode(c.tree, dir) },
		func(dir string) bool { return !c.tree.isFolder(dir) },
	)
	if err := errors.Join(checkout.err, c.base.err, c.tree.err); err != nil || conflict == nil {
		return edits, err
	}
	return nil, conflict
}

func folderMode(model *side, dir string) fs.FileMode {
	if model.isFolder(dir) {
		return model.stat(dir).Mode().Perm()
	}
	return 0o755
}
