// Package launch does all that must come before a new sandbox's first resource.
package launch

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/reap"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// Options tunes a launch.
type Options struct {
	// Keeper is the keeper's command, or empty for none.
	Keeper []string
	Labels map[string]string
}

// Sandbox is a new one that this process owns.
type Sandbox struct {
	Session *session.Session
	Claims  *Claims
	keeper  *reap.Keeper
}

// New connects to the runner, waits for its turn, starts the keeper, and writes the record. After an error nothing is left.
func New(ctx context.Context, draft *session.Draft, options Options) (_ *Sandbox, err error) {
	connected, err := connect(ctx, draft)
	if err != nil {
		return nil, err
	}
	sandbox := &Sandbox{Claims: &Claims{env: draft.Env, events: draft.Events, sandbox: connected, held: map[string]runners.Lock{}}}
	defer func() {
		if err != nil {
			sandbox.keeper.Dismiss()
			sandbox.Claims.KeepOnly(nil)
		}
	}()
	if err := sandbox.Claims.Take(ctx, draft.Plan); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(draft.Env.Store.Root, 0o700); err != nil {
		return nil, session.Unrecordable(err)
	}
	sandbox.keeper, err = reap.StartKeeper(draft.Env, options.Keeper, draft.ID, slices.Collect(maps.Values(sandbox.Claims.held)))
	if err != nil {
		return nil, err
	}
	sandbox.Session, err = draft.Record(ctx, connected, options.Labels)
	if err != nil {
		return nil, err
	}
	return sandbox, nil
}

func connect(ctx context.Context, draft *session.Draft) (runners.Sandbox, error) {
	ctx, cancel := fault.WithTimeout(ctx, draft.Plan.Timeout, "constraints.timeout")
	defer cancel()
	sandbox, err := draft.Connect(ctx)
	if cause := context.Cause(ctx); err != nil && fault.TimedOut(cause) {
		return nil, fault.Newf("connecting to the runner %s %v", draft.Plan.Runner.Name, cause)
	}
	return sandbox, err
}

// Resume returns a kept sandbox that this process owns. It needs no keeper, and its services hold its claims.
func Resume(s *session.Session) *Sandbox {
	claims := &Claims{env: s.Env, events: s.Events, sandbox: s.Sandbox, held: map[string]runners.Lock{}, inherited: s.Plan.Claims}
	return &Sandbox{Session: s, Claims: claims}
}

// Close lets go of the sandbox. One that is neither kept nor removed is left to its keeper.
func (s *Sandbox) Close() {
	s.Session.Stack.Close()
	if record := s.Session.Handle.Record(); record.Kept || record.State == state.Destroyed {
		s.keeper.Dismiss()
	} else {
		s.keeper.HandOver()
	}
	s.Claims.KeepOnly(nil)
	s.Session.Close()
}
