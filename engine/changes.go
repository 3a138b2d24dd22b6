package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/state"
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
	err = e.withWorkspace(ctx, id, "show its changes", func(s *sandbox) error {
		diff, err := s.workspace.Diff(ctx)
		if err != nil {
			return err
		}
		if changes = describeChanges(diff); patch == nil {
			return nil
		}
		return diff.WritePatch(patch)
	})
	return changes, err
}

// Apply merges a kept sandbox's changes into the checkout, all or none, and returns them.
func (e *Engine) Apply(ctx context.Context, id string, options ApplyOptions) (changes []Change, err error) {
	err = e.withWorkspace(ctx, id, "be applied", func(s *sandbox) (err error) {
		changes, err = s.apply(ctx, options)
		return err
	})
	return changes, err
}

// Rollback undoes the last apply and reports true, or else puts the workspace back as it was at creation.
func (e *Engine) Rollback(ctx context.Context, id string) (undidApply bool, err error) {
	err = e.withWorkspace(ctx, id, "be rolled back", func(s *sandbox) error {
		if undidApply = s.workspace.Applied(); !undidApply {
			if err := s.settleWorkspace(ctx); err != nil {
				return err
			}
		}
		return s.journal(ctx, "rollback", func() error {
			if err := s.workspace.Rollback(ctx); err != nil || undidApply {
				return err
			}
			return s.reclaimingOnHost(ctx, func() error {
				_, err := s.stack.Host.Push(ctx, s.id, s.workspace.Dir())
				return err
			})
		})
	})
	return undidApply, err
}

// Recover finishes or undoes each apply or rollback whose program was killed, and
// returns a sentence about each. With nothing to do it costs next to nothing.
func (e *Engine) Recover(ctx context.Context) ([]string, error) { return e.workspaces.Recover(ctx) }

// withWorkspace calls use with a kept sandbox that it owns, and whose workspace is complete and readable.
func (e *Engine) withWorkspace(ctx context.Context, id, move string, use func(*sandbox) error) error {
	s, err := e.load(id)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.own(ctx); err != nil {
		return err
	}
	if err := s.record.Require(move, state.Ready, state.Active, state.Failed, state.Expired); err != nil {
		if s.record.Patch != "" {
			return fmt.Errorf("%w; its changes were saved as %s", err, s.record.Patch)
		}
		return err
	}
	if s.workspace == nil {
		return &WorkspaceError{Move: "diff", Reason: workspace.ErrNotFound}
	}
	// The user's work must be reachable with the container engine down.
	if err := s.reconnect(ctx); s.stack == nil {
		return err
	}
	if err := s.settleChanges(ctx); err != nil {
		return err
	}
	return use(s)
}

func (s *sandbox) apply(ctx context.Context, options ApplyOptions) (changes []Change, err error) {
	apply := func() error {
		applied, err := s.workspace.Apply(ctx, workspace.ApplyOptions(options))
		if applied != nil {
			changes = describeChanges(applied)
		}
		return err
	}
	if options.DryRun {
		err = apply()
	} else {
		err = s.journal(ctx, "apply", apply)
	}
	return changes, err
}

// journal notes on the record that an action began, and how it ended.
func (s *sandbox) journal(ctx context.Context, action string, do func() error) error {
	err := s.update(ctx, func(r *state.Record) error {
		r.Journal = append(r.Journal, state.Entry{Action: action, Began: time.Now().UTC()})
		return nil
	})
	if err != nil {
		return err
	}
	outcome := do()
	return errors.Join(outcome, s.update(ctx, func(r *state.Record) error {
		entry := &r.Journal[len(r.Journal)-1]
		if entry.Ended = time.Now().UTC(); outcome != nil {
			entry.Error = outcome.Error()
		}
		return nil
	}))
}

// applyAfterRun reports whether the changes of a run that passed have reached the checkout.
func (r *round) applyAfterRun(ctx context.Context) bool {
	if r.plan.Workspace.Strategy == workspace.None {
		return true
	}
	var changes []Change
	err := r.settleChanges(ctx)
	if err == nil {
		changes, err = r.apply(ctx, ApplyOptions{})
	}
	if err != nil {
		r.fail(event.Error, fault.Newf("the run passed, but its changes were not applied: %v", err).
			Fixf("The sandbox is kept: see `cuebox diff %[1]s` and `cuebox apply %[1]s --help`.", r.id).Failure)
		return false
	}
	r.notef("files applied to %s: %d", r.plan.Dir, len(changes))
	return true
}
