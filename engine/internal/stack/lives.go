package stack

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	// missedExit stands for the status of an exit that was noticed only by the restart after it.
	missedExit = -1
	// enginePatience is how long an engine may take to notice a death, or to act on it.
	enginePatience = 10 * time.Second
)

// watchContainer follows a container through its restarts to its last exit.
func (s *Stack) watchContainer(ctx context.Context, m *member, life runners.State) {
	s.isOnHost(ctx, life) // learn that while the process is still there
	for ; ; life = m.snapshot() {
		exit, err := s.awaitExit(ctx, m, life)
		if ctx.Err() != nil {
			return
		}
		_, _ = s.inspect(ctx, m) // for the report, which stands without it
		if err == nil && (exit == missedExit || willRestart(m.definition, exit, life.Restarts)) {
			if m.endLife(life, exit) && s.isStrict() {
				s.Broke(s.exited(ctx, m, m.lastExit(), s.phase()))
			}
			if s.awaitRestart(ctx, m, life) {
				continue
			}
		}
		if m.end(exit, err) && ctx.Err() == nil {
			s.Broke(s.death(ctx, m, s.phase()))
		}
		return
	}
}

// awaitExit waits for the end of one life. Podman's wait sleeps through a quick restart, so this also looks for one.
func (s *Stack) awaitExit(ctx context.Context, m *member, life runners.State) (int, error) {
	if !m.restarts() {
		return s.Engine.Wait(ctx, m.key)
	}
	restarted := errors.New("restarted")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.watchers.Go(func() {
		for sleep(ctx, time.Second) == nil {
			if s.catchUp(ctx, m).StartedAt.After(life.StartedAt) {
				stop(restarted)
			}
		}
	})
	exit, err := s.Engine.Wait(ctx, m.key)
	if err != nil && errors.Is(context.Cause(ctx), restarted) {
		return missedExit, nil
	}
	return exit, err
}

func willRestart(container runners.Container, exit, restarts int) bool {
	if container.Restart == "on-failure" {
		return exit != 0 && (container.MaxRestarts == 0 || restarts < container.MaxRestarts)
	}
	return container.Restart != "" && container.Restart != "no"
}

// awaitRestart reports whether the engine began a life after this one. It does
// not, whatever the policy, for a container that somebody stopped.
func (s *Stack) awaitRestart(ctx context.Context, m *member, life runners.State) bool {
	for idleSince := time.Now(); time.Since(idleSince) < enginePatience && m.currentRole() != excused; {
		state, err := s.inspect(ctx, m)
		if err != nil {
			return false
		}
		if state.Restarting {
			idleSince = time.Now()
		} else if !state.StartedAt.Equal(life.StartedAt) {
			return true
		}
		if sleep(ctx, 50*time.Millisecond) != nil {
			return false
		}
	}
	return false
}

// catchUp returns a member's present state. It asks the engine only if there may have been a restart.
func (s *Stack) catchUp(ctx context.Context, m *member) runners.State {
	if m.restarts() && !m.hasEnded() && !s.isOnHost(ctx, m.snapshot()) {
		_, _ = s.inspect(ctx, m) // the watcher reports an engine that is lost
	}
	return m.snapshot()
}

func (s *Stack) inspect(ctx context.Context, m *member) (runners.State, error) {
	state, err := s.Engine.Inspect(ctx, m.key)
	if err == nil {
		m.observe(state)
	}
	return state, err
}
