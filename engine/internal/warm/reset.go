package warm

import (
	"context"
	"errors"

	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/spec"
)

// Reset is [execute.Reset], after which [Reuse] knows the new containers and processes, and redoes none of them.
func Reset(ctx context.Context, s *session.Session) error {
	file := memoryPath(s.Env.Store, s.ID)
	m, err := readMemory(file)
	if err != nil || m.Busy || m.hasUnreachable() || s.Files.Local() == nil { // it will not be reused
		s.AdoptServices(ctx)
		return execute.Reset(ctx, s, execute.Hooks{})
	}
	r := resumeRounds(launch.Resume(s), m)
	if err := resumeStack(ctx, r, m); err != nil {
		return err
	}
	m.Ended, m.Busy = m.ended(file), true
	if err := m.write(file); err != nil {
		return err
	}
	recorder := newRecorder(r, m)
	hooks := execute.Hooks{Before: r.before, Creating: recorder.Hooks(ctx, execute.Hooks{}).Creating}
	err = execute.Reset(ctx, s, hooks)
	if _, refused := errors.AsType[spec.Problems](err); err != nil && !refused {
		return err
	}
	m.Busy, m.Tracker, m.Stack = false, r.tracker.Save(), s.Stack.Save(s.Marks())
	m.Mounts, m.Ports = r.mounts.byStart, r.addresses.ports
	return errors.Join(err, m.write(file))
}
