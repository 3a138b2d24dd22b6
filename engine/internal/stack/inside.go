package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Inside reports whether an endpoint has no address on the host, so that only [Stack.DialInside] reaches it.
func (s *Stack) Inside(to plan.Endpoint) bool {
	if to.Container != "" {
		_, published := s.Published(to.Container, to.Port)
		return !published
	}
	m := s.member(processKey(to.Process))
	if m == nil {
		return false
	}
	_, confined := m.process.(runners.ConfinedProcess)
	return confined
}

// DialInside connects to a confined process, or to a container's port that is not published.
func (s *Stack) DialInside(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	if to.Container != "" {
		return s.dialContainer(ctx, to)
	}
	if m := s.member(processKey(to.Process)); m != nil {
		if process, ok := m.process.(runners.ConfinedProcess); ok {
			return process.Dial(ctx, uint16(m.port))
		}
	}
	return nil, fmt.Errorf("process %s is not running", to.Process)
}

func (s *Stack) dialContainer(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	confiner, ok := s.Host.(runners.Confiner)
	if !ok {
		return nil, fmt.Errorf("port %d is not published", to.Port)
	}
	state, err := s.stateOnHost(ctx, to.Container)
	if err != nil {
		return nil, err
	}
	ip := loopback
	if networks := slices.Sorted(maps.Keys(state.Addresses)); len(networks) > 0 && state.Addresses[networks[0]] != "" {
		ip = state.Addresses[networks[0]]
	}
	address := net.JoinHostPort(ip, strconv.Itoa(to.Port))
	if ip == loopback || s.Engine.Info().Rootless {
		return confiner.DialWithin(ctx, state.PID, address)
	}
	return s.Host.Dial(ctx, "tcp", address)
}

// stateOnHost returns a container's state only if its pid and addresses mean the same on the host.
func (s *Stack) stateOnHost(ctx context.Context, container string) (runners.State, error) {
	if m := s.member(container); m != nil && s.isOnHost(ctx, m.snapshot()) {
		return m.snapshot(), nil
	}
	state, err := s.Engine.Inspect(ctx, container)
	switch {
	case err != nil:
	case !state.Running:
		err = runners.ErrNotRunning
	case !s.isOnHost(ctx, state):
		err = errors.New("the engine runs in another machine, whose internal networks cannot be reached from here")
	}
	return state, err
}
