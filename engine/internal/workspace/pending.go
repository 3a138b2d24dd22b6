package workspace

import (
	"context"
	"errors"
	"io"
)

const stagePrefix = ".cuebox-apply-"

func newWorktree(context.Context, Options) (strategy, error) { return nil, errors.ErrUnsupported }
func headOf(context.Context, string) string                  { return "" }
func (s *Store) recoverFor(context.Context, string) error    { return nil }
func (w *Workspace) skipIgnored(_ context.Context, skip func(string, bool) bool) func(string, bool) bool {
	return skip
}

// Recover is not supported yet.
func (s *Store) Recover(context.Context) ([]string, error) { return nil, nil }

// Restore is not supported yet.
func (s *Store) Restore(context.Context, string, io.Reader) (*Workspace, error) {
	return nil, errors.ErrUnsupported
}

// Archive is not supported yet.
func (w *Workspace) Archive(context.Context, io.Writer) error { return errors.ErrUnsupported }

// Diff is not supported yet.
func (w *Workspace) Diff(context.Context) (*Changes, error) { return nil, errors.ErrUnsupported }

// Unapplied is not supported yet.
func (w *Workspace) Unapplied(context.Context) (*Changes, error) { return nil, errors.ErrUnsupported }

// Apply is not supported yet.
func (w *Workspace) Apply(context.Context, ApplyOptions) (*Changes, error) {
	return nil, errors.ErrUnsupported
}

// Rollback is not supported yet.
func (w *Workspace) Rollback(context.Context) error { return errors.ErrUnsupported }

// WritePatch is not supported yet.
func (c *Changes) WritePatch(io.Writer) error { return errors.ErrUnsupported }
