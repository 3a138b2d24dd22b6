package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/internal/state"
)

// isOrphan is true of a sandbox that nobody owns, unless it was left on purpose.
func isOrphan(r state.Record) bool {
	return r.State != state.Destroyed && (!r.Kept || r.State == state.Destroying)
}

// reap removes a sandbox that nobody owns, if doomed says so of its record, and reports whether it did.
func (e *Engine) reap(ctx context.Context, id string, patience time.Duration, options Options, doomed func(state.Record) bool) (bool, error) {
	owner, err := e.store.Own(ctx, id, patience)
	if errors.Is(err, state.ErrOwned) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if _, err := e.store.Read(id); err != nil {
		if owner.Release(); errors.Is(err, state.ErrUnknown) {
			err = e.store.Forget(id) // nothing is made before the record
		}
		return false, err
	}
	s, err := e.salvage(id, options)
	if err != nil {
		owner.Release()
		return false, err
	}
	s.owner = owner
	defer s.close()
	if !doomed(s.record) {
		return false, nil
	}
	err = s.dispose(ctx)
	return err == nil, err
}

// reapOrphans removes what killed runs left on this sandbox's host.
func (s *sandbox) reapOrphans(ctx context.Context) {
	ids, _ := s.store.Live() // the run itself will report a state folder that cannot be used
	for _, id := range ids {
		record, err := s.store.Read(id)
		if record.State == state.Destroyed {
			s.store.Retire(id)
		}
		if err != nil || id == s.id || record.Host != s.record.Host || !isOrphan(record) {
			continue
		}
		if reaped, err := s.reap(ctx, id, 0, Options{}, isOrphan); reaped {
			s.notef("removed sandbox %s, which a killed run had left", id)
		} else if err != nil && ctx.Err() == nil {
			s.warnf("%v", err)
		}
	}
}

// outwait reports whether an orphan of this state folder, which another program may be removing, is gone now.
func (s *sandbox) outwait(ctx context.Context, id string) bool {
	if record, err := s.store.Read(id); err != nil || id == s.id || !isOrphan(record) {
		return false
	}
	_, _ = s.reap(ctx, id, time.Minute, Options{}, isOrphan) // the record tells
	record, err := s.store.Read(id)
	return err == nil && record.State == state.Destroyed
}
