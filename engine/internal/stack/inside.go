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
	if ip == loopback || s.Engine.Info().Rootless || s.dropsGateways(ctx) {
		return confiner.DialWithin(ctx, state.PID, address)
	}
	return s.Host.Dial(ctx, "tcp", address)
}

// WithoutGateway returns a network on which the host has no address, where that can be had. Even
// from an internal network, that address leads to whatever listens on all of the host's.
func (s *Stack) WithoutGateway(ctx context.Context, network plan.Network) plan.Network {
	if s.dropsGateways(ctx) {
		network.Options = map[string]string{"com.docker.network.bridge.inhibit_ipv4": "true"}
	}
	return network
}

// dropsGateways is true only for root, who can still reach a container by entering its namespace.
// Podman needs the gateway, where its name server listens.
func (s *Stack) dropsGateways(ctx context.Context) bool {
	confiner, ok := s.Host.(runners.Confiner)
	return ok && s.Engine.Info().Name == "docker" && s.Host.Info().UID == 0 && confiner.Confines(ctx).Entry.Enforced()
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
