package posix

import (
	"context"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

// Mark implements [runners.Finder].
func (h *Host) Mark(started runners.Process) string {
	if p, ok := started.(*process); ok {
		return p.launcher.token.String()
	}
	return ""
}

// Running implements [runners.Finder].
func (h *Host) Running(ctx context.Context, sandbox, mark string) (bool, error) {
	trees, err := h.readLedger(ctx, sandbox)
	if trees = proctree.Marked(trees, mark); len(trees) == 0 {
		return false, err
	}
	table, err := machine{h}.List(ctx, 0)
	return trees[0].RunsIn(table), err
}

// Kill implements [runners.Finder].
func (h *Host) Kill(ctx context.Context, sandbox, mark string) error {
	trees, err := h.readLedger(ctx, sandbox)
	if err != nil {
		return err
	}
	return h.killTrees(ctx, proctree.Marked(trees, mark)...)
}
