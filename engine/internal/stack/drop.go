package stack

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/runners"
)

// Drop removes containers and kills processes of the sandbox with this id, whichever program started them.
func (s *Stack) Drop(ctx context.Context, id string, containers, processes []string) error {
	// All are excused before the first is touched, since one may die of losing another.
	for _, container := range containers {
		s.Supervisor.Forget(container)
	}
	for _, process := range processes {
		s.Supervisor.Excuse(supervise.ProcessKey(process))
	}
	var group errgroup.Group
	for _, container := range containers {
		group.Go(func() error {
			s.mu.Lock()
			delete(s.created, container)
			s.mu.Unlock()
			return s.sandbox.Remove(ctx, runners.KindContainer, container)
		})
	}
	for _, process := range processes {
		group.Go(func() error { return s.dropProcess(ctx, id, process) })
	}
	return group.Wait()
}

func (s *Stack) dropProcess(ctx context.Context, id, name string) error {
	if s.Processes.find(name) != nil {
		return s.Processes.kill(ctx, name)
	}
	defer s.Supervisor.Forget(supervise.ProcessKey(name))
	return s.Processes.Stop(ctx, id, name, 0)
}
