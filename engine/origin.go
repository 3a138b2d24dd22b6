package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// origin is where a sandbox's first contents come from.
type origin interface {
	// workspace makes the sandbox's workspace.
	workspace(ctx context.Context, s *sandbox) (*workspace.Workspace, error)
	// fillVolumes runs before each container is created, for the volumes that it mounts.
	fillVolumes(ctx context.Context, s *sandbox, container runners.Container) error
	// holds reports whether the contents already have what an operation would bring about.
	holds(op plan.Operation) bool
}

// checkout is the usual origin: the repository as it is, and empty volumes.
type checkout struct{}

func (checkout) workspace(ctx context.Context, s *sandbox) (*workspace.Workspace, error) {
	options := workspaceOptions(s.plan)
	options.Track = s.plan.Cleanup != "always" && !s.watched || s.options.Apply
	options.Shared, options.Watch = s.stack.Engine != nil, s.watched
	return s.workspaces.Create(ctx, s.id, options)
}

func (checkout) fillVolumes(context.Context, *sandbox, runners.Container) error { return nil }

func (checkout) holds(plan.Operation) bool { return false }
