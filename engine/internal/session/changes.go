package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
)

// Apply merges the workspace's changes into the checkout, all or none. It returns them with a conflict too.
func (f *Files) Apply(ctx context.Context, options workspace.ApplyOptions) (*workspace.Changes, error) {
	if options.DryRun {
		return f.local.Apply(ctx, options)
	}
	var changes *workspace.Changes
	err := f.handle.Journal(ctx, "apply", func() (err error) {
		changes, err = f.local.Apply(ctx, options)
		return err
	})
	return changes, err
}

// Rollback undoes the last apply and reports true, or else puts the workspace back as it was at creation.
func (f *Files) Rollback(ctx context.Context) (undidApply bool, err error) {
	undidApply = f.local.Applied()
	if !undidApply {
		if err := f.FetchAll(ctx); err != nil {
			return false, err
		}
	}
	return undidApply, f.handle.Journal(ctx, "rollback", func() error {
		if err := f.local.Rollback(ctx); err != nil || undidApply {
			return err
		}
		return f.reclaiming(ctx, func() error { return f.Push(ctx) })
	})
}

// saveUnapplied keeps what would be lost with the workspace, in a place that gc leaves alone.
func (f *Files) saveUnapplied(ctx context.Context) error {
	if f.inPlace || f.handle.Record().Patch != "" {
		return nil
	} else if f.local == nil {
		return f.saveTree(ctx)
	}
	defer f.Close()
	if err := f.FetchChanges(ctx); err != nil {
		return err
	}
	changes, err := f.local.Unapplied(ctx)
	if errors.Is(err, workspace.ErrUntracked) || errors.Is(err, workspace.ErrNoCopy) || err == nil && len(changes.Entries) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	path := filepath.Join(f.env.Store.Root, "patches", f.id+".patch")
	file, err := state.CreateFile(path)
	if err != nil {
		return err
	}
	if err := errors.Join(changes.WritePatch(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	f.events.Notef("sandbox %s had changes that were never applied; they are saved as %s", f.id, path)
	return f.notePatch(ctx, path)
}

// saveTree keeps all of a workspace whose changes cannot be told, because its record cannot be read.
func (f *Files) saveTree(ctx context.Context) error {
	_, unreadable := f.env.Workspaces.Open(f.id)
	tree, stateDir := f.handle.Record().Workspace, f.env.Store.Root
	switch {
	case unreadable == nil || errors.Is(unreadable, workspace.ErrNotFound) || tree == "":
		return nil
	case f.sandbox.Capabilities().Host.Remote || !strings.HasPrefix(tree, stateDir):
		return fmt.Errorf("%w; copy what you need from %s, and delete that record", unreadable, tree)
	}
	path := filepath.Join(stateDir, "patches", f.id)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(tree, path)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	f.events.Warnf("the changes of sandbox %s cannot be told (%v), so its whole workspace is saved as %s", f.id, unreadable, path)
	return f.notePatch(ctx, path)
}

func (f *Files) notePatch(ctx context.Context, path string) error {
	return f.handle.Update(ctx, func(r *state.Record) error {
		r.Patch = path
		return nil
	})
}
