package engine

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

// savePatch keeps what would be lost with the workspace, in a place that gc leaves alone.
func (s *sandbox) savePatch(ctx context.Context) error {
	if s.plan.Workspace.Strategy == workspace.None || s.current().Patch != "" {
		return nil
	} else if s.workspace == nil {
		return s.saveTree(ctx)
	}
	if err := s.settleWorkspace(ctx); err != nil {
		return err
	}
	changes, err := s.workspace.Unapplied(ctx)
	if errors.Is(err, workspace.ErrUntracked) || errors.Is(err, workspace.ErrNoCopy) || err == nil && len(changes.Entries) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	path := filepath.Join(s.config.StateDir, "patches", s.id+".patch")
	file, err := createFile(path)
	if err != nil {
		return err
	}
	if err := errors.Join(changes.WritePatch(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	s.notef("sandbox %s had changes that were never applied; they are saved as %s", s.id, path)
	return s.update(ctx, func(r *state.Record) error {
		r.Patch = path
		return nil
	})
}

// saveTree keeps all of a workspace whose changes cannot be told, because its record cannot be read.
func (s *sandbox) saveTree(ctx context.Context) error {
	_, unreadable := s.workspaces.Open(s.id)
	tree := s.current().Workspace
	switch {
	case unreadable == nil || errors.Is(unreadable, workspace.ErrNotFound) || tree == "":
		return nil
	case s.stack.Host.Info().Remote || !strings.HasPrefix(tree, s.config.StateDir):
		return fmt.Errorf("%w; copy what you need from %s, and delete that record", unreadable, tree)
	}
	path := filepath.Join(s.config.StateDir, "patches", s.id)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(tree, path)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s.warnf("the changes of sandbox %s cannot be told (%v), so its whole workspace is saved as %s", s.id, unreadable, path)
	return s.update(ctx, func(r *state.Record) error {
		r.Patch = path
		return nil
	})
}
