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

// Owned is a sandbox that this process owns: its session, its locks, and its keeper.
type Owned struct {
	Session *session.Session
	Claims  *Claims
	keeper  *reap.Keeper
}

// New connects to the runner, waits for its turn, starts the keeper, and writes the record. After an error nothing is left.
func New(ctx context.Context, draft *session.Draft, options Options) (_ *Owned, err error) {
	sandbox, err := connect(ctx, draft)
	if err != nil {
		return nil, err
	}
	owned := &Owned{Claims: &Claims{env: draft.Env, events: draft.Events, sandbox: sandbox, held: map[string]runners.Lock{}}}
	defer func() {
		if err != nil {
			owned.keeper.Dismiss()
			owned.Claims.KeepOnly(nil)
		}
	}()
	if err := owned.Claims.Take(ctx, draft.Plan); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(draft.Env.Store.Root, 0o700); err != nil {
		return nil, session.RecordError(err)
	}
	owned.keeper, err = reap.StartKeeper(draft.Env, options.Keeper, draft.ID, slices.Collect(maps.Values(owned.Claims.held)))
	if err != nil {
		return nil, err
	}
	owned.Session, err = draft.Record(ctx, sandbox, options.Labels)
	if err != nil {
		return nil, err
	}
	return owned, nil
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
func Resume(s *session.Session) *Owned {
	claims := &Claims{env: s.Env, events: s.Events, sandbox: s.Sandbox, held: map[string]runners.Lock{}, inherited: s.Plan.Claims}
	return &Owned{Session: s, Claims: claims}
}

// Close lets go of the sandbox. One that is neither kept nor removed is left to its keeper.
func (o *Owned) Close() {
	o.Session.Stack.Close()
	if record := o.Session.Handle.Record(); record.Kept || record.State == state.Destroyed {
		o.keeper.Dismiss()
	} else {
		o.keeper.HandOver()
	}
	o.Claims.KeepOnly(nil)
	o.Session.Close()
}
