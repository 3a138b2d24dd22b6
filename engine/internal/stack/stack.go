// Package stack creates, starts and stops a sandbox's containers and processes, under a supervisor.
//
// It takes the parts of a plan with their symbols already expanded.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Stack is what this process has started in one sandbox. It is safe for concurrent use.
type Stack struct {
	Supervisor *supervise.Supervisor
	Processes  *Processes
	sandbox    runners.Sandbox

	mu      sync.Mutex
	created map[string]runners.Container
	// inherited is [Saved.Containers] of the program that had the stack before.
	inherited map[string]string
}

// New returns an empty stack. scratch is a private local folder that goes when the sandbox does.
func New(ctx context.Context, sandbox runners.Sandbox, scratch string, masker *mask.Masker) *Stack {
	supervisor := supervise.New(ctx, masker)
	supervisor.TimedLogs = sandbox.Capabilities().TimedLogs
	return &Stack{
		Supervisor: supervisor, sandbox: sandbox, created: map[string]runners.Container{},
		Processes: &Processes{
			supervisor: supervisor, machine: sandbox.Machine(), stopper: sandbox.Capabilities().Stopper, scratch: scratch, running: map[string]*process{},
		},
	}
}

// Close stops watching what was started, and leaves it running. It may be called again.
func (s *Stack) Close() {
	s.Supervisor.Close()
	s.Processes.releasePorts()
}

// Container is one to create, with the workspace's path on the sandbox's machine.
type Container struct {
	plan.Create
	Workspace string
}

// Create creates a container, in place of any that this stack made under the same name.
func (s *Stack) Create(ctx context.Context, create Container) error {
	container := create.Container
	if err := s.Remove(ctx, container.Name); err != nil {
		return err
	}
	if err := s.fixPorts(ctx, &container); err != nil {
		return err
	}
	archive, err := packFiles(create.Files)
	if err != nil {
		return err
	}
	err = s.sandbox.Create(ctx, runners.Workload{Container: container, Workspace: create.Workspace, Archive: archive})
	if errors.Is(err, runners.ErrConflict) {
		return err // it is somebody else's
	}
	// One that failed halfway may exist too, and must make way for the next attempt.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created[container.Name] = runners.Container{}
	if err == nil {
		s.created[container.Name] = container
	}
	return err
}

// fixPorts picks the host ports of a container that the tests may restart, since Docker would pick others at each start.
func (s *Stack) fixPorts(ctx context.Context, container *runners.Container) (err error) {
	ports := slices.Clone(container.Networking.Ports)
	for i, port := range ports {
		if container.Controlled && port.Host == 0 && port.Among.First == 0 && err == nil {
			ports[i].Host, err = s.Processes.FreePort(ctx)
		}
	}
	container.Networking.Ports = ports
	return err
}

func (s *Stack) definition(container string) (runners.Container, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	definition, ok := s.created[container]
	return definition, ok
}

// Remove removes a container that this stack created. It leaves any other alone.
func (s *Stack) Remove(ctx context.Context, container string) error {
	if _, ours := s.definition(container); !ours {
		return nil
	}
	s.Supervisor.Forget(container)
	if err := s.sandbox.Remove(ctx, runners.KindContainer, container); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.created, container)
	return nil
}

// TryRemove is [Stack.Remove] even after ctx has ended. If it fails, teardown tries again and reports.
func (s *Stack) TryRemove(ctx context.Context, container string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_ = s.Remove(ctx, container)
}

// Start starts a service's container with its hooks, whose output goes to log; before stands for start.Before.
// A container that runs already is restarted.
func (s *Stack) Start(ctx context.Context, name string, start plan.Start, before []Container, log io.Writer) error {
	if err := s.kill(ctx, start.Container); err != nil {
		return err
	}
	for i, hook := range before {
		exit, err := s.RunOnce(ctx, hook, runners.Streams{Stdout: log, Stderr: log})
		if err := hookError("pre_start", i, name, exit, err); err != nil {
			return err
		}
	}
	instance, err := s.sandbox.Start(ctx, start.Container)
	switch {
	case errors.Is(err, runners.ErrConflict):
		return fault.Newf("service %s cannot have its host port: %v", name, err).
			Fixf(`Stop what holds the port, or let the engine pick one with ports: "ephemeral".`)
	case errors.Is(err, runners.ErrHung):
		return err
	case err != nil:
		return fault.Newf("service %s did not start: %v", name, err)
	}
	service := supervise.Service{Key: start.Container, Name: name, Instance: instance}
	service.Container, _ = s.definition(start.Container)
	if err := s.Supervisor.Watch(ctx, service); err != nil {
		return err
	}
	return s.RunHooks(ctx, "post_start", name, start.Container, start.PostStart, log)
}

// Adopt takes in a container that another program started, if it exists, so that its output can be read.
func (s *Stack) Adopt(ctx context.Context, name, container string) {
	if instance, err := s.sandbox.Attach(container); err == nil {
		_ = s.Supervisor.Adopt(ctx, supervise.Service{Key: container, Name: name, Instance: instance})
	}
}

// kill ends a container that this stack started, and keeps it and its volumes.
func (s *Stack) kill(ctx context.Context, container string) error {
	if !s.Supervisor.Forget(container) {
		return nil
	}
	instance, err := s.sandbox.Attach(container)
	if err != nil {
		return err
	}
	return instance.Stop(ctx, 0)
}

// Stop runs a service's pre_stop hooks and stops its container, if it runs.
func (s *Stack) Stop(ctx context.Context, name string, start plan.Start, grace time.Duration, log io.Writer) error {
	s.Supervisor.Excuse(start.Container)
	instance, err := s.sandbox.Attach(start.Container)
	if err != nil {
		return err
	}
	if status, err := instance.Status(ctx); errors.Is(err, runners.ErrNotFound) || err == nil && !status.Running {
		return nil
	}
	return errors.Join(s.RunHooks(ctx, "pre_stop", name, start.Container, start.PreStop, log), instance.Stop(ctx, grace))
}

// Exec runs a command in a running container.
func (s *Stack) Exec(ctx context.Context, container string, exec runners.Exec) (int, error) {
	instance, err := s.sandbox.Attach(container)
	if err != nil {
		return 0, err
	}
	return instance.Exec(ctx, exec)
}

// RunHooks runs commands in a service's container, up to the first that fails.
func (s *Stack) RunHooks(ctx context.Context, kind, name, container string, hooks []plan.Hook, log io.Writer) error {
	for i, hook := range hooks {
		exit, err := s.Exec(ctx, container, runners.Exec{
			Args: hook.Args, Env: hook.Env, Dir: hook.Dir, User: hook.User, Privileged: hook.Privileged,
			Streams: runners.Streams{Stdout: log, Stderr: log},
		})
		if err := hookError(kind, i, name, exit, err); err != nil {
			return err
		}
	}
	return nil
}

func hookError(kind string, index int, service string, exit int, err error) error {
	if err == nil && exit != 0 {
		err = fmt.Errorf("exit status %d", exit)
	}
	if err != nil {
		return fmt.Errorf("%s hook %d of service %s: %w", kind, index+1, service, err)
	}
	return nil
}

// RunOnce runs a container to its end, with no input. When ctx ends the container is killed.
func (s *Stack) RunOnce(ctx context.Context, create Container, streams runners.Streams) (int, error) {
	name := create.Container.Name
	stdout, stderr := cmp.Or(streams.Stdout, io.Discard), cmp.Or(streams.Stderr, io.Discard)
	if err := s.Create(ctx, create); err != nil {
		return 0, err
	}
	defer func() {
		if ctx.Err() != nil {
			s.TryRemove(ctx, name)
		}
	}()
	instance, err := s.sandbox.Start(ctx, name)
	if errors.Is(err, runners.ErrNoProgram) {
		fmt.Fprintln(stderr, err)
		return 127, nil
	} else if err != nil {
		return 0, err
	}
	exit, err := follow(ctx, instance, stdout, stderr)
	if err == nil && exit != 0 {
		if status, err := instance.Status(ctx); err == nil && status.OOMKilled {
			fmt.Fprintln(stderr, "the container was killed for lack of memory (OOM)")
		}
	}
	return exit, err
}

// endPatience is how long a runner may take to tell of a container's end.
const endPatience = 5 * time.Second

// follow copies a container's output, and returns its exit status. If the container
// is over when ctx ends and the runner still does not say so, the runner is at fault.
func follow(ctx context.Context, instance runners.Instance, stdout, stderr io.Writer) (int, error) {
	lasting, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() {
		if fault.TimedOut(context.Cause(ctx)) {
			status, err := instance.Status(lasting)
			if errors.Is(err, runners.ErrHung) || err == nil && !status.Running {
				time.AfterFunc(endPatience, func() { stop(runners.ErrHung) })
				return
			}
		}
		stop(context.Cause(ctx))
	})()
	exit, err := 0, instance.Logs(lasting, true, stdout, stderr)
	if err == nil {
		exit, err = instance.Wait(lasting, time.Time{})
	}
	if err != nil {
		return 0, cmp.Or(context.Cause(lasting), err)
	}
	return exit, nil
}

// Warm makes sure that this very container, which only waits for commands, is running.
func (s *Stack) Warm(ctx context.Context, idle Container) error {
	name := idle.Container.Name
	if known, _ := s.definition(name); reflect.DeepEqual(known, idle.Container) || s.stillWaits(ctx, idle.Container) {
		return nil
	}
	if err := s.Create(ctx, idle); err != nil {
		return err
	}
	_, err := s.sandbox.Start(ctx, name)
	if err != nil {
		s.TryRemove(ctx, name)
	}
	return err
}

// Dial connects to a container's port, a process, or a port of the machine's loopback.
func (s *Stack) Dial(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	if to.Container == "" {
		return s.Processes.dial(ctx, to)
	}
	instance, err := s.sandbox.Attach(to.Container)
	if err != nil {
		return nil, err
	}
	return instance.Dial(ctx, to.Port)
}

// DialPrivate is [Stack.Dial] for a confined command, which must never reach the machine's own loopback.
func (s *Stack) DialPrivate(ctx context.Context, to plan.Endpoint) (net.Conn, error) {
	if to.Container == "" && !s.Processes.isConfined(to.Process) {
		return nil, fmt.Errorf("process %s is not running", to.Process)
	}
	return s.Dial(ctx, to)
}

// Clearance says what must make way before operations are redone.
type Clearance struct {
	// Keep holds the containers that stay; of those, the ones in Stop are stopped.
	Keep, Stop []string
	// Kill holds processes.
	Kill []string
	// Remove holds networks and volumes, which go last.
	Remove []runners.Resource
}

// Clear ends services on purpose. All are excused before the first is touched, since one may die of losing another.
func (s *Stack) Clear(ctx context.Context, clearance Clearance) error {
	s.mu.Lock()
	going := slices.DeleteFunc(slices.Collect(maps.Keys(s.created)), func(name string) bool { return slices.Contains(clearance.Keep, name) })
	s.mu.Unlock()
	for _, container := range slices.Concat(going, clearance.Stop) {
		s.Supervisor.Excuse(container)
	}
	for _, process := range clearance.Kill {
		s.Supervisor.Excuse(supervise.ProcessKey(process))
	}
	var group errgroup.Group
	for _, container := range going {
		group.Go(func() error { return s.Remove(ctx, container) })
	}
	for _, container := range clearance.Stop {
		if !slices.Contains(going, container) {
			group.Go(func() error { return s.kill(ctx, container) })
		}
	}
	for _, process := range clearance.Kill {
		group.Go(func() error { return s.Processes.kill(ctx, process) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, resource := range clearance.Remove {
		if err := s.sandbox.Remove(ctx, resource.Kind, resource.Name); err != nil {
			return err
		}
	}
	return nil
}
