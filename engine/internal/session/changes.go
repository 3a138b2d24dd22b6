package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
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
	}
	path := filepath.Join(f.env.Store.Root, "patches", f.id)
	_, err := f.env.Workspaces.Open(f.id)
	if errors.Is(err, workspace.ErrNotFound) {
		return nil
	} else if f.local != nil {
		err = f.savePatch(ctx, path+".patch")
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return f.saveTree(ctx, path, err)
}

func (f *Files) savePatch(ctx context.Context, path string) error {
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
	if _, err := writePatch(path, changes); err != nil {
		return err
	}
	f.events.Notef("sandbox %s had changes that were never applied; they are saved as %s", f.id, path)
	return f.notePatch(ctx, path)
}

// writePatch writes the file whole or not at all, and returns its SHA-256.
func writePatch(path string, changes *workspace.Changes) ([]byte, error) {
	file, err := state.CreateFile(path)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if err := errors.Join(changes.WritePatch(io.MultiWriter(file, hash)), file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return hash.Sum(nil), nil
}

// saveTree keeps all of a workspace of which no patch could be made. A rename needs no room on the disk.
func (f *Files) saveTree(ctx context.Context, path string, why error) error {
	tree := f.env.Workspaces.Tree(f.id)
	if _, err := os.Lstat(tree); errors.Is(err, fs.ErrNotExist) {
		f.events.Warnf("the workspace of sandbox %s is missing from %s, so its changes are lost", f.id, tree)
		return nil
	}
	if err := f.gather(ctx, tree); err != nil {
		return fmt.Errorf("%w; %w; copy what you need from %s, and delete %s", why, err, f.handle.Record().Workspace, filepath.Dir(tree))
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(tree, path)); err != nil {
		return errors.Join(why, err)
	}
	cause, _, _ := strings.Cut(why.Error(), "; `cuebox down")
	f.events.Warnf("no patch can be made of sandbox %s (%s), so its whole workspace is saved as %s", f.id, cause, path)
	return f.notePatch(ctx, path)
}

// gather puts all that the sandbox has written in the local tree, where it belongs to this user as far as it can.
func (f *Files) gather(ctx context.Context, tree string) error {
	_ = f.reclaiming(ctx, func() error { return foreignIn(tree) }) // What stays another user's is kept all the same.
	if f.local != nil {
		return f.PullAll(ctx)
	}
	return f.reclaiming(ctx, func() error { return f.sandbox.Pull(ctx, tree) })
}

func (f *Files) notePatch(ctx context.Context, path string) error {
	return f.handle.Update(ctx, func(r *state.Record) error {
		r.Patch = path
		return nil
	})
}
