package local

import (
	"context"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/proctree"
)

func (h *host) Mark(started runners.Process) string {
	if p, ok := started.(*process); ok {
		return p.tree.Token.String()
	}
	return ""
}

func (h *host) Running(_ context.Context, sandbox, mark string) (bool, error) {
	trees, err := h.ledger(sandbox).read()
	if trees = proctree.Marked(trees, mark); len(trees) == 0 {
		return false, err
	}
	return isRunning(trees[0])
}

func (h *host) Kill(ctx context.Context, sandbox, mark string) error {
	trees, err := h.ledger(sandbox).read()
	if err != nil {
		return err
	}
	return killTrees(ctx, proctree.Marked(trees, mark))
}
