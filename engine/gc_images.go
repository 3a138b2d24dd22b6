package engine

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cuebox/cuebox/engine/internal/stack"
)

// pruneBuilt forgets old built images on the engines of these targets that answer, and returns how many.
func (e *Engine) pruneBuilt(ctx context.Context, targets map[Target]bool, cutoff time.Time, dryRun bool) (pruned int, err error) {
	for target := range targets {
		host, unreachable := e.host(ctx, target)
		if unreachable != nil {
			continue
		}
		if containers, unreachable := e.containers(ctx, host, target); unreachable == nil {
			count, pruneErr := stack.PruneBuilt(ctx, containers, math.MaxInt, cutoff, dryRun)
			pruned, err = pruned+count, errors.Join(err, pruneErr)
		}
	}
	return pruned, err
}
