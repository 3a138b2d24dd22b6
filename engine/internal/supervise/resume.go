package supervise

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Standing is what another program needs to go on watching a service. It is stored.
type Standing struct {
	// Role is one of the values of role, which therefore never change.
	Role      int       `json:"role"`
	StartedAt time.Time `json:"started_at"`
	// Dead is also set if it never became ready.
	Dead bool `json:"dead,omitempty"`
}

// Standings returns the standing of every service, by its key.
func (s *Supervisor) Standings() map[string]Standing {
	standings := map[string]Standing{}
	for _, m := range s.all() {
		standing := Standing{Role: int(m.currentRole()), StartedAt: m.lastStatus().StartedAt, Dead: m.isUnhealthy() || m.currentRole() == starting}
		if m.hasEnded() && !standing.Dead {
			standing.Role = int(excused)
		}
		standings[m.service.Key] = standing
	}
	return standings
}

// Resume watches a service that another program started, and reports whether it is as that program left it.
func (s *Supervisor) Resume(ctx context.Context, service Service, was Standing) (intact bool, err error) {
	m, err := s.add(ctx, service, role(was.Role))
	if errors.Is(err, runners.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	m.started = was.StartedAt
	now := m.lastStatus()
	if was.Dead || m.currentRole() != excused && m.diedSince(ctx, was) {
		m.settle(excused)
		return false, nil
	}
	s.watchers.Go(func() { s.follow(s.watching, m, now) })
	return true, nil
}

// diedSince takes a restart for a death, since nobody has seen the service become ready after it.
func (m *member) diedSince(ctx context.Context, was Standing) bool {
	switch now := m.lastStatus(); {
	case now.Restarting || now.Paused || !now.StartedAt.Equal(was.StartedAt):
		return true
	case !now.Running:
		return m.currentRole() == server || now.ExitCode != 0
	case m.service.Container.Limits.Memory == 0:
		return false
	}
	_, _ = m.refresh(ctx) // only a second look finds its process, and with that its counters
	return m.service.Instance.OOMKills(ctx) > 0
}
