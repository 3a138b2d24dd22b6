// Package reap removes recorded sandboxes: kept ones on request or when they expire, and orphans.
package reap

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// Options tunes a removal.
type Options struct {
	// Events may be nil.
	Events event.Sink
	// Jobs is how many teardown steps may run at a time.
	Jobs int
}

// Down runs a kept sandbox's teardown steps and removes it. One that is gone already is no error.
func Down(ctx context.Context, env *session.Env, prefix string, options Options) error {
	id, err := env.Store.Resolve(prefix)
	if err != nil {
		return err
	}
	recorded, err := env.LoadForRemoval(id, nil, options.Events)
	if err != nil {
		return err
	}
	defer recorded.Handle.Close()
	if err := recorded.Handle.Own(ctx); err != nil {
		return err
	}
	_, _ = expire(ctx, recorded.Handle) // It goes whether or not a full disk lets that be noted.
	return remove(ctx, recorded, options.Jobs)
}

// expire reports whether a kept sandbox's time is up, and if so moves it on. It looks under
// the record's lock, so an extension either comes in time or is refused.
func expire(ctx context.Context, handle *state.Handle) (lapsed bool, err error) {
	if !handle.Record().Lapsed() {
		return false, nil
	}
	err = handle.Update(ctx, func(r *state.Record) error {
		lapsed = r.Lapsed()
		if !lapsed || r.State == state.Destroying || r.State == state.Expired {
			return nil
		}
		return r.MoveTo(state.Expired)
	})
	return lapsed, err
}

// remove removes a sandbox that this process owns. An orphan's teardown steps
// are left out: nobody waits for them, and its ports must soon be free.
func remove(ctx context.Context, recorded *session.Recorded, jobs int) error {
	record := recorded.Handle.Record()
	if record.State == state.Destroyed {
		return nil
	}
	s, err := recorded.Open(ctx)
	if err != nil {
		stopMachine(ctx, recorded)
		return recorded.Env.RemovalError(record, err)
	}
	defer s.Stack.Close()
	if !record.Orphaned() && s.Plan.Has(plan.KindRemove) {
		s.AdoptServices(ctx)
		return execute.TearDown(ctx, s, jobs)
	}
	ctx, cancel := context.WithTimeout(ctx, state.RemovalTimeout)
	defer cancel()
	if err := s.Handle.Move(ctx, state.Destroying); err != nil {
		s.Events.Warnf("%v", err) // a full disk must not keep containers alive
	}
	return s.Destroy(ctx)
}

// stopMachine ends at least the processes of a sandbox whose engine does not answer.
func stopMachine(ctx context.Context, recorded *session.Recorded) {
	if !recorded.HasContainers() {
		return // it is the machine that does not answer
	}
	if s, err := recorded.OpenMachine(ctx); err == nil {
		_ = s.StopMachine(ctx) // the next try at removal reports any error
		s.Stack.Close()
	}
}

// take owns and loads a sandbox, waiting at most patience for its owner. It returns nil for one that stays owned or has no record.
func take(ctx context.Context, env *session.Env, id string, patience time.Duration, sink event.Sink) (*session.Recorded, error) {
	owner, err := env.Store.Own(ctx, id, patience)
	if errors.Is(err, state.ErrOwned) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if _, err := env.Store.Read(id); err != nil {
		owner.Release()
		if errors.Is(err, state.ErrUnknown) {
			return nil, env.Store.Forget(id) // nothing is made before the record
		}
		return nil, err
	}
	recorded, err := env.LoadForRemoval(id, owner, sink)
	if err != nil {
		owner.Release()
	}
	return recorded, err
}

// Orphan removes a sandbox if it is an orphan, waiting at most patience for its owner, and reports whether it did.
func Orphan(ctx context.Context, env *session.Env, id string, patience time.Duration) (bool, error) {
	recorded, err := take(ctx, env, id, patience, nil)
	if recorded == nil {
		return false, err
	}
	defer recorded.Handle.Close()
	if !recorded.Handle.Record().Orphaned() {
		return false, nil
	}
	err = remove(ctx, recorded, 0)
	return err == nil, err
}

// Orphans removes what killed runs left on one host, other than the sandbox of events.
func Orphans(ctx context.Context, env *session.Env, host string, events *session.Events) {
	ids, _ := env.Store.Live() // the run itself will report a state folder that cannot be used
	for _, id := range ids {
		record, err := env.Store.Read(id)
		if record.State == state.Destroyed {
			env.Store.Unlist(id)
		}
		if err != nil || id == events.Sandbox || record.Host != host || !record.Orphaned() {
			continue
		}
		if removed, err := Orphan(ctx, env, id, 0); removed {
			events.Notef("removed sandbox %s, which a killed run had left", id)
		} else if err != nil && ctx.Err() == nil {
			events.Warnf("%v", err)
		}
	}
}
