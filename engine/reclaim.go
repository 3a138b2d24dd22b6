package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/runners"
)

// maxDepth bounds reclaiming, which gains one level of folders a pass.
const maxDepth = 256

// settleWorkspace makes the local workspace hold, readably, all that the sandbox has written.
func (s *sandbox) settleWorkspace(ctx context.Context) error {
	return s.settle(ctx, func(string) bool { return true })
}

// settleChanges spares the files of running services unless the changes cannot be read without them.
func (s *sandbox) settleChanges(ctx context.Context) error {
	needed := sync.OnceValue(func() bool {
		diff, err := s.workspace.Diff(ctx)
		return err != nil || diff.WritePatch(io.Discard) != nil
	})
	return s.settle(ctx, func(string) bool { return needed() })
}

// settle takes back from other users only the paths that are wanted, since a service may be running on them.
func (s *sandbox) settle(ctx context.Context, wanted func(name string) bool) error {
	if s.plan.Workspace.Strategy != workspace.None && s.stack.Engine != nil {
		for range maxDepth {
			foreign, err := s.workspace.Foreign()
			foreign = slices.DeleteFunc(foreign, func(name string) bool { return !wanted(filepath.ToSlash(name)) })
			if err != nil {
				return err
			} else if len(foreign) == 0 {
				break
			} else if err := s.reclaim(ctx, s.workspace.Dir(), foreign); err != nil {
				return err
			}
		}
	}
	return s.pullAll(ctx)
}

func (s *sandbox) releaseWorkspace(ctx context.Context) error {
	err := s.workspaces.Release(ctx, s.id)
	for range maxDepth {
		foreign, ok := errors.AsType[*workspace.ForeignError](err)
		if !ok || s.stack.Engine == nil {
			break
		}
		if err := s.reclaim(ctx, foreign.Dir, foreign.Paths); err != nil {
			return err
		}
		err = s.workspaces.Release(ctx, s.id)
	}
	return err
}

func (s *sandbox) reclaim(ctx context.Context, dir string, paths []string) error {
	foreign := make([]stack.Foreign, len(paths))
	for i, name := range paths {
		info, err := os.Lstat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		foreign[i] = stack.Foreign{Path: name, IsDir: info.IsDir()}
	}
	if err := s.stack.Reclaim(ctx, dir, foreign, s.images()); err != nil {
		return fmt.Errorf("take back the files that containers wrote in %s: %w", dir, err)
	}
	return nil
}

// reclaimingOnHost calls do until no file that a container wrote on a remote host is in its way.
func (s *sandbox) reclaimingOnHost(ctx context.Context, do func() error) error {
	var last *runners.ForeignError
	for {
		err := do()
		foreign, ok := errors.AsType[*runners.ForeignError](err)
		if !ok || s.stack.Engine == nil || reflect.DeepEqual(foreign, last) {
			return err
		}
		last = foreign
		var paths []stack.Foreign
		for _, name := range foreign.Folders {
			paths = append(paths, stack.Foreign{Path: name, IsDir: true})
		}
		for _, name := range foreign.Files {
			paths = append(paths, stack.Foreign{Path: name})
		}
		if err := s.stack.Reclaim(ctx, foreign.Dir, paths, s.images()); err != nil {
			return fmt.Errorf("take back the files that containers wrote in %s: %w", foreign.Dir, err)
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
}
