package supervise

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/runners"
)

// BeginValidation makes every death a fault from now on, whatever the restart policy, except in the services that the tests control.
func (s *Supervisor) BeginValidation(ctx context.Context) {
	var notes sync.WaitGroup
	for _, m := range s.all() {
		notes.Go(func() {
			status := m.catchUp(ctx)
			for began := time.Now(); status.Restarting && time.Since(began) < restartPatience && sleep(ctx, backoff(began)) == nil; {
				status = m.catchUp(ctx)
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			m.tested = status
			if m.service.Container.Controlled && (m.role == server || m.role == unchecked) && !m.hasEnded() {
				m.readyRole, m.role = m.role, controlled
			}
		})
	}
	notes.Wait()
	s.validating.Store(true)
}

// EndValidation looks at every service, and returns what went wrong with those that
// were ready. A watcher may not have heard yet of a death in the last moments, and
// never hears of a child that was killed for memory.
func (s *Supervisor) EndValidation(ctx context.Context) []*fault.Error {
	defer s.validating.Store(false)
	members := s.all()
	found := make([]*fault.Error, len(members))
	var audits sync.WaitGroup
	for i, m := range members {
		switch m.currentRole() {
		case server, unchecked:
			audits.Go(func() { found[i] = audit(ctx, m, s.phase()) })
		case controlled:
			audits.Go(func() { found[i] = endControl(ctx, m) })
		}
	}
	audits.Wait()
	return slices.DeleteFunc(found, func(failure *fault.Error) bool { return failure == nil })
}

func audit(ctx context.Context, m *member, when string) *fault.Error {
	// What nothing has probed gets a moment to fail, so that a quick test cannot outrun it.
	if m.currentRole() == unchecked {
		m.awaitEnd(ctx, time.Until(m.started.Add(100*time.Millisecond)))
	}
	if !m.hasEnded() {
		if failure := auditRunning(ctx, m, when); failure != nil {
			return failure
		}
	}
	if m.hasEnded() && m.currentRole().brokenBy(m.exit, m.lost) {
		return m.death(ctx, when)
	}
	return nil
}

// endControl ends the tests' control of a member. They may have left it in any state, but lack of memory is not their doing.
func endControl(ctx context.Context, m *member) *fault.Error {
	now, err := m.refresh(ctx)
	m.mu.Lock()
	m.disturbed = err != nil || m.hasEnded() || !now.Running || now.Paused || !now.StartedAt.Equal(m.tested.StartedAt)
	m.role = m.readyRole
	if m.disturbed {
		m.role = excused
	}
	m.mu.Unlock()
	switch {
	case errors.Is(err, runners.ErrNotFound) || now.Paused:
		return nil
	case err != nil:
		return m.lostSight(err)
	case now.Running:
		return auditMemory(ctx, m)
	case now.OOMKilled:
		return m.exited(ctx, now.ExitCode, duringValidate)
	}
	return nil
}

// auditRunning is for a member that is not known to have ended.
func auditRunning(ctx context.Context, m *member, when string) *fault.Error {
	m.mu.Lock()
	tested := m.tested
	m.mu.Unlock()
	if tested.StartedAt.IsZero() { // nothing was validated
		tested = m.catchUp(ctx)
	}
	now, err := m.settledStatus(ctx)
	exit := now.ExitCode
	switch {
	case err != nil:
		return m.lostSight(err)
	case now.Running && !now.Restarting && now.StartedAt.Equal(tested.StartedAt):
		return auditMemory(ctx, m)
	case now.Running:
		exit = m.lastExit()
	}
	if m.currentRole().brokenBy(exit, nil) {
		return m.exited(ctx, exit, when)
	}
	return nil
}

func auditMemory(ctx context.Context, m *member) *fault.Error {
	kills := m.service.Instance.OOMKills(ctx)
	m.mu.Lock()
	reported := m.oomKills
	m.oomKills = max(reported, kills)
	m.mu.Unlock()
	if kills <= reported {
		return nil
	}
	return m.withLog(ctx, fault.Newf("a process of %s was killed for lack of memory (OOM)", m).Blame(event.CauseProject)).
		Fixf("Raise its memory limit, or find what made it grow.")
}
