package proctree

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Named returns the trees that have this name, or [runners.ErrNotFound].
func Named(trees []Tree, name string) ([]Tree, error) {
	trees = slices.DeleteFunc(trees, func(t Tree) bool { return t.Name != name })
	if len(trees) == 0 {
		return nil, fmt.Errorf("process %s: %w", name, runners.ErrNotFound)
	}
	return trees, nil
}

// Stop asks the trees' processes to end, and kills those that are left after grace.
// Each is asked once, and what they start in order to tidy up is not asked at all.
func Stop(ctx context.Context, system System, trees []Tree, grace time.Duration) error {
	h := newHunt(system, trees)
	pids, _, err := h.look(ctx)
	if err != nil || len(pids) == 0 {
		return err
	}
	if err := system.Terminate(ctx, pids); err != nil {
		return err
	}
	deadline := time.Now().Add(grace)
	for pause := 2 * time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if pids, _, err := h.look(ctx); err != nil || len(pids) == 0 {
			return err
		}
	}
	return Kill(ctx, system, trees)
}
