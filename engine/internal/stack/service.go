package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Start starts a service's container, with its hooks, whose output goes to log.
// A container that runs already is restarted.
func (s *Stack) Start(ctx context.Context, name string, start plan.Start, log io.Writer) error {
	if err := s.Halt(ctx, start.Container); err != nil {
		return err
	}
	for i, before := range start.Before {
		if err := hookError("pre_start", i, name)(s.RunOnce(ctx, before, log)); err != nil {
			return err
		}
	}
	if err := s.Engine.Start(ctx, start.Container); errors.Is(err, runners.ErrConflict) {
		return fault.Newf("service %s cannot have its host port: %v", name, err).
			Fixf(`Stop what holds the port, or let the engine pick one with ports: "ephemeral".`)
	} else if err != nil {
		return fault.Newf("service %s did not start: %v", name, err)
	}
	m := &member{key: start.Container, name: name, role: starting, started: time.Now(), exit: missedExit, ended: make(chan struct{})}
	m.definition, _ = s.definition(start.Container)
	var err error
	if m.state, err = s.Engine.Inspect(ctx, start.Container); err != nil {
		return err
	}
	life := m.state
	s.add(m)
	s.watchers.Go(func() { s.watchContainer(s.watching, m, life) })
	return s.Hooks(ctx, "post_start", name, start.Container, start.PostStart, log)
}

// Halt kills a container that this stack started, and keeps it and its volumes.
func (s *Stack) Halt(ctx context.Context, container string) error {
	if s.retire(container) == nil {
		return nil
	}
	return s.Engine.Stop(ctx, container, 0)
}

// Stop runs a service's pre_stop hooks and stops its container, if it runs.
func (s *Stack) Stop(ctx context.Context, name string, start plan.Start, grace time.Duration, log io.Writer) error {
	if m := s.member(start.Container); m != nil {
		m.excuse()
	}
	if state, err := s.Engine.Inspect(ctx, start.Container); errors.Is(err, runners.ErrNotFound) || err == nil && !state.Running {
		return nil
	}
	return errors.Join(s.Hooks(ctx, "pre_stop", name, start.Container, start.PreStop, log), s.Engine.Stop(ctx, start.Container, grace))
}

// Hooks runs commands in a service's container, up to the first that fails.
func (s *Stack) Hooks(ctx context.Context, kind, name, container string, hooks []plan.Hook, log io.Writer) error {
	for i, hook := range hooks {
		err := hookError(kind, i, name)(s.Engine.Exec(ctx, container, runners.Exec{
			Args: hook.Args, Env: hook.Env, Dir: hook.Dir, User: hook.User, Privileged: hook.Privileged,
			Streams: runners.Streams{Stdout: log, Stderr: log},
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func hookError(kind string, index int, service string) func(int, error) error {
	return func(exit int, err error) error {
		if err == nil && exit != 0 {
			err = fmt.Errorf("exit status %d", exit)
		}
		if err != nil {
			return fmt.Errorf("%s hook %d of service %s: %w", kind, index+1, service, err)
		}
		return nil
	}
}

// Published returns the host address of a container's TCP port, if it has one now.
func (s *Stack) Published(container string, port int) (string, bool) {
	m := s.member(container)
	if m == nil {
		return "", false
	}
	host := s.Engine.Info().PublishHost
	if m.definition.Networking.Mode == "host" {
		return net.JoinHostPort(host, strconv.Itoa(port)), true
	}
	for _, published := range m.snapshot().Ports {
		if published.Container == port && published.Protocol == "tcp" && published.Host != 0 {
			if ip := net.ParseIP(published.HostIP); ip != nil && !ip.IsUnspecified() && host == loopback {
				host = published.HostIP
			}
			return net.JoinHostPort(host, strconv.Itoa(published.Host)), true
		}
	}
	return "", false
}

// RunOnce runs a container to its end, with its output going to log. When ctx ends the container is killed.
func (s *Stack) RunOnce(ctx context.Context, create plan.Create, log io.Writer) (int, error) {
	name := create.Container.Name
	if err := s.Create(ctx, create); err != nil {
		return 0, err
	}
	defer func() {
		if ctx.Err() != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			defer cancel()
			_ = s.Discard(ctx, name) // teardown tries again, and reports
		}
	}()
	if err := s.Engine.Start(ctx, name); err != nil {
		if lacksProgram(err) {
			fmt.Fprintln(log, err)
			return 127, nil
		}
		return 0, err
	}
	if err := s.Engine.Logs(ctx, name, true, log, log); err != nil {
		return 0, err
	}
	exit, err := s.Engine.Wait(ctx, name)
	if err == nil && exit != 0 {
		if state, err := s.Engine.Inspect(ctx, name); err == nil && state.OOMKilled {
			fmt.Fprintln(log, "the container was killed for lack of memory (OOM)")
		}
	}
	return exit, err
}

// lacksProgram recognises the words of runc and crun, which no engine turns into a status of its own.
func lacksProgram(err error) bool {
	text := err.Error()
	return strings.Contains(text, "executable file") || strings.Contains(text, "exec: ") && strings.Contains(text, "no such file")
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
