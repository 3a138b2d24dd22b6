package session

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
)

// Own is [Env.Load] for a command that changes the sandbox, or must not see it change.
func (env *Env) Own(ctx context.Context, prefix string) (*Recorded, error) {
	recorded, err := env.Load(prefix)
	if err != nil {
		return nil, err
	}
	if err := recorded.Handle.Own(ctx); err != nil {
		recorded.Handle.Close()
		return nil, err
	}
	return recorded, nil
}

// OpenLive opens a sandbox that is up, without owning it. Here and below, move is as in a [state.MoveError].
func (env *Env) OpenLive(ctx context.Context, id, move string) (*Session, error) {
	recorded, err := env.Load(id)
	if err != nil {
		return nil, err
	}
	record := recorded.Handle.Record()
	if err := record.Require(move, state.Ready, state.Active, state.Failed); err != nil {
		return nil, err
	}
	if record.Lapsed() {
		return nil, fmt.Errorf("%w; `cuebox extend %s` gives it more time", &state.MoveError{ID: record.ID, State: state.Expired, Move: move}, record.ID)
	}
	return recorded.Open(ctx)
}

// WithWorkspace calls use with a kept sandbox that it owns, and whose changes are readable. The user's work
// must be within reach when the container engine is down: then the session has none, and engineErr says why.
func (env *Env) WithWorkspace(ctx context.Context, id, move string, use func(s *Session, engineErr error) error) error {
	recorded, err := env.Own(ctx, id)
	if err != nil {
		return err
	}
	defer recorded.Handle.Close()
	record := recorded.Handle.Record()
	if err := record.Require(move, state.Ready, state.Active, state.Failed, state.Expired); err != nil {
		if record.Patch != "" {
			return fmt.Errorf("%w; its changes were saved as %s", err, record.Patch)
		}
		return err
	}
	s, engineErr := recorded.Open(ctx)
	if engineErr != nil && !recorded.HasContainers() {
		return engineErr
	} else if engineErr != nil {
		if s, err = recorded.OpenMachine(ctx); err != nil {
			return err
		}
	}
	defer s.Stack.Close()
	if s.Files.Local() == nil {
		_, why := env.Workspaces.Open(s.ID)
		return &workspace.MoveError{Move: "open the workspace", Reason: cmp.Or(why, workspace.ErrNotFound)}
	}
	defer s.Files.Close()
	if err := s.Files.FetchChanges(ctx); err != nil {
		return err
	}
	return use(s, engineErr)
}
