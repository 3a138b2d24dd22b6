package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/internal/monorepo"
	"github.com/cuebox/cuebox/engine/plan"
)

// Projects returns the folders at and below dir that have a spec, sorted, less those that git ignores. Each begins with dir.
func Projects(ctx context.Context, dir string) ([]string, error) { return monorepo.Projects(ctx, dir) }

// ChangedSince returns the absolute paths, in the git repository that holds dir, that differ from the
// merge base of HEAD and ref. Uncommitted and untracked files count, and a rename gives both of its names.
func ChangedSince(ctx context.Context, dir, ref string) ([]string, error) {
	return monorepo.ChangedSince(ctx, dir, ref)
}

// Touched says how one of the changed paths could alter the verdict of a plan. It returns "" only if none can.
func Touched(ctx context.Context, p *plan.Plan, changed []string) string {
	return monorepo.Touched(ctx, p, changed)
}
