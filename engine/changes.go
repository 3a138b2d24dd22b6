package engine

import (
	"context"
	"io"
	"math"
	"os"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
)

// Change is what happened to one file or link in a sandbox.
type Change struct {
	Path string `json:"path"`
	// OldPath is set if it was renamed.
	OldPath string `json:"old_path,omitempty"`
	// Kind is "added", "modified", "deleted" or "renamed".
	Kind string `json:"kind"`
	// The modes are as git writes them, and empty where there is no file.
	OldMode string `json:"old_mode,omitempty"`
	NewMode string `json:"new_mode,omitempty"`
	Binary  bool   `json:"binary"`
	Added   int    `json:"added_lines"`
	Deleted int    `json:"deleted_lines"`
}

func describeChanges(found *workspace.Changes) (changes []Change) {
	if found == nil {
		return nil
	}
	for _, c := range found.Entries {
		changes = append(changes, Change{c.Path, c.OldPath, string(c.Kind), string(c.OldMode), string(c.NewMode), c.Binary, c.Added, c.Deleted})
	}
	return changes
}

// ApplyOptions says how a sandbox's changes reach the checkout.
type ApplyOptions struct {
	// DryRun finds the changes and the conflicts, and writes nothing.
	DryRun bool
	// Branch names a new branch that gets the changes as a commit, in place of the checkout's files.
	Branch string
	// Prefer settles conflicts: "theirs" for the sandbox, "ours" for the checkout.
	Prefer string
}

type (
	// ConflictError names the files that kept an apply or a rollback from happening. Nothing was changed.
	ConflictError = workspace.ConflictError
	// WorkspaceError says that a workspace's strategy or history does not allow what was asked.
	WorkspaceError = workspace.MoveError
)

// Diff returns what a kept sandbox has changed in its workspace and, if patch is
// not nil, writes it there in a form that `git apply` takes.
func (e *Engine) Diff(ctx context.Context, id string, patch io.Writer) (changes []Change, err error) {
	var saved *os.File
	if patch != nil {
		// The patch is saved first, so that a slow reader does not keep other commands from the sandbox.
		if saved, err = os.CreateTemp("", "cuebox-patch-"); err != nil {
			return nil, err
		}
		_ = os.Remove(saved.Name()) // where an open file can go, not even a kill leaves it
		defer os.Remove(saved.Name())
		defer saved.Close()
	}
	err = e.env.WithWorkspace(ctx, id, "show its changes", func(s *session.Session, _ error) error {
		diff, err := s.Files.Local().Diff(ctx)
		changes = describeChanges(diff)
		if err != nil || saved == nil {
			return err
		}
		return diff.WritePatch(saved)
	})
	if err == nil && saved != nil {
		_, err = io.Copy(patch, io.NewSectionReader(saved, 0, math.MaxInt64))
	}
	return changes, err
}

// Apply merges a kept sandbox's changes into the checkout, all or none, and returns them.
func (e *Engine) Apply(ctx context.Context, id string, options ApplyOptions) (changes []Change, err error) {
	err = e.env.WithWorkspace(ctx, id, "be applied", func(s *session.Session, _ error) error {
		applied, err := s.Files.Apply(ctx, workspace.ApplyOptions(options))
		changes = describeChanges(applied)
		return err
	})
	return changes, err
}

// Rollback undoes the last apply and reports true, or else puts the workspace back as it was at creation.
func (e *Engine) Rollback(ctx context.Context, id string) (undidApply bool, err error) {
	err = e.env.WithWorkspace(ctx, id, "be rolled back", func(s *session.Session, _ error) (err error) {
		undidApply, err = s.Files.Rollback(ctx)
		return err
	})
	return undidApply, err
}
