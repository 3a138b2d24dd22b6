package stack

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/runners"
)

// Ailing returns the names of the members that have died or lost a process to the OOM killer.
func (s *Stack) Ailing() []string {
	var names []string
	for _, m := range s.all() {
		role := m.currentRole()
		if m.oomKills > 0 || m.hasEnded() && role != excused && (role == server || m.exit != 0 || m.lost != nil) {
			names = append(names, m.name)
		}
	}
	return names
}

// Clearance says what must make way before operations are redone.
type Clearance struct {
	// Keep holds the containers that stay; of those, the ones in Halt are stopped.
	Keep, Halt []string
	// Kill holds processes.
	Kill []string
	// Remove holds networks and volumes, which go last.
	Remove []runners.Resource
}

// Clear ends members on purpose. All are excused before the first is touched,
// since one may die of losing another.
func (s *Stack) Clear(ctx context.Context, clearance Clearance) error {
	s.mu.Lock()
	discard := slices.DeleteFunc(slices.Collect(maps.Keys(s.created)), func(name string) bool { return slices.Contains(clearance.Keep, name) })
	s.mu.Unlock()
	for _, m := range s.all() {
		if slices.Contains(discard, m.key) || slices.Contains(clearance.Halt, m.key) || m.isProcess() && slices.Contains(clearance.Kill, m.name) {
			m.excuse()
		}
	}
	var group errgroup.Group
	for _, container := range discard {
		group.Go(func() error { return s.Discard(ctx, container) })
	}
	for _, container := range clearance.Halt {
		if !slices.Contains(discard, container) {
			group.Go(func() error { return s.Halt(ctx, container) })
		}
	}
	for _, process := range clearance.Kill {
		group.Go(func() error { return s.KillProcess(ctx, process) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, resource := range clearance.Remove {
		if err := s.Engine.Remove(ctx, resource); err != nil {
			return err
		}
	}
	return nil
}
