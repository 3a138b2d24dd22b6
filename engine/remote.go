package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/runners"
)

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

// pullAll brings back what has been written on a remote host, whoever wrote it.
func (s *sandbox) pullAll(ctx context.Context) error {
	return s.reclaimingOnHost(ctx, func() error {
		err := s.stack.Host.Pull(ctx, s.id, s.workspace.Dir())
		if errors.Is(err, runners.ErrNotFound) && s.current().State == state.Destroying {
			return nil // A host that has lost the copy must not make the sandbox immortal.
		}
		return err
	})
}

// pullReadable leaves other users' files where they are: a service may be running on them.
func (s *sandbox) pullReadable(ctx context.Context) error {
	err := s.stack.Host.Pull(ctx, s.id, s.workspace.Dir())
	if _, foreign := errors.AsType[*runners.ForeignError](err); foreign {
		return nil
	}
	return err
}

// returnWrites gives a folder that is used without a copy what the run has written on a remote host.
func (r *round) returnWrites(ctx context.Context) {
	if r.plan.Workspace.Strategy != workspace.None || r.workspace == nil || r.current().Workspace == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	if err := r.pullAll(ctx); err != nil {
		r.warn("the folder lacks some of what the run wrote: " + err.Error())
	}
}

// clearRemote ends the sandbox's processes on a remote host, and removes its files there.
func (s *sandbox) clearRemote(ctx context.Context) error {
	return s.reclaimingOnHost(ctx, func() error { return s.stack.Host.Clear(ctx, s.id) })
}
