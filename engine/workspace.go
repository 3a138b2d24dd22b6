package engine

import (
	"context"
	"errors"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

func workspaceOptions(p *plan.Plan) workspace.Options {
	w := p.Workspace
	return workspace.Options{Strategy: w.Strategy, Source: p.Dir, Ref: w.Ref, Exclude: w.Exclude, Cache: w.Cache}
}

func (s *sandbox) createWorkspace(ctx context.Context) error {
	if s.workspace == nil {
		created, err := s.origin.workspace(ctx, s)
		if err != nil {
			return err
		}
		s.workspace = created
		for _, link := range created.Links() {
			if link.Writable {
				s.warnf("%s is a link to %s, outside the sandbox: what is written through it stays", link.Path, link.Target)
			}
		}
	}
	dir, err := s.stack.Host.Push(ctx, s.id, s.workspace.Dir())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Workspace = dir
	return err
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
