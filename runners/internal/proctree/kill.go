package proctree

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// patience bounds the wait for a process that is stuck in the kernel.
const patience = 30 * time.Second

// System is a machine with processes.
type System interface {
	// List may leave out the processes that were born before since.
	List(ctx context.Context, since time.Duration) (Table, error)
	// Stop suspends processes, and returns those that it has no right to.
	Stop(ctx context.Context, pids []int) (denied []int, err error)
	// Terminate sends SIGTERM, and Kill SIGKILL.
	Terminate(ctx context.Context, pids []int) error
	Kill(ctx context.Context, pids []int) error
}

// Kill stops the trees' processes until it finds no new one, so that none can fork out
// of sight or orphan a child. Then it kills them and waits until they are gone.
func Kill(ctx context.Context, system System, trees []Tree) error {
	if len(trees) == 0 {
		return nil
	}
	h := newHunt(system, trees)
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		pids, err := h.freeze(ctx, deadline)
		if err != nil || len(pids) == 0 {
			return err
		}
		if !slices.ContainsFunc(pids, func(pid int) bool { return !slices.Contains(h.denied, pid) }) {
			return fmt.Errorf("process %d now belongs to another user: end it with `sudo kill -9 %[1]d`", pids[0])
		}
		if err := system.Kill(ctx, pids); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d was killed but has not ended", pids[0])
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

type hunt struct {
	system System
	trees  []Tree
	since  time.Duration
	caught map[identity]bool
	denied []int
}

func newHunt(system System, trees []Tree) *hunt {
	h := &hunt{system: system, trees: trees, since: trees[0].Born, caught: map[identity]bool{}}
	for _, tree := range trees {
		h.since = min(h.since, tree.Born)
	}
	return h
}

// look returns the trees' processes, and those of them that it had not seen before.
func (h *hunt) look(ctx context.Context) (all, fresh []int, err error) {
	table, err := h.system.List(ctx, h.since)
	if err != nil {
		return nil, nil, fmt.Errorf("list processes: %w", err)
	}
	// Parents come first: one that saw its child end might exit before its own signal came.
	slices.SortFunc(table.Processes, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Born, b.Born), cmp.Compare(a.PID, b.PID)) })
	for _, p := range members(h.trees, table, func(p Process) bool { return h.caught[p.identity()] }) {
		all = append(all, p.PID)
		if !h.caught[p.identity()] {
			h.caught[p.identity()] = true
			fresh = append(fresh, p.PID)
		}
	}
	return all, fresh, nil
}

// freeze returns the trees' processes once all are stopped that can be.
func (h *hunt) freeze(ctx context.Context, deadline time.Time) ([]int, error) {
	for {
		all, fresh, err := h.look(ctx)
		if err != nil || len(fresh) == 0 {
			return all, err
		}
		denied, err := h.system.Stop(ctx, fresh)
		h.denied = append(h.denied, denied...)
		if err != nil || len(denied) == len(fresh) || time.Now().After(deadline) {
			return all, err
		}
	}
}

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
