package stack

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/runners"
)

// pollEvery is how often a process is looked for that this program cannot wait for.
const pollEvery = 500 * time.Millisecond

// Saved is what another program needs to take a stack over. It is stored.
type Saved struct {
	// Containers maps all that were created to the digests of their definitions.
	Containers map[string]string `json:"containers,omitempty"`
	// Processes maps those that were started to their marks.
	Processes map[string]string             `json:"processes,omitempty"`
	Standings map[string]supervise.Standing `json:"standings,omitempty"`
}

// Save describes the stack while no operation runs.
func (s *Stack) Save(marks Marks) Saved {
	saved := Saved{Containers: map[string]string{}, Processes: map[string]string{}, Standings: s.Supervisor.Standings()}
	for name, container := range s.created {
		saved.Containers[name] = s.inherited[name]
		if container.Name != "" {
			saved.Containers[name] = digestOf(container)
		}
	}
	for name, p := range s.Processes.running {
		saved.Processes[name] = marks.Of(p.started.Process)
	}
	return saved
}

func digestOf(container runners.Container) string {
	data, _ := json.Marshal(container) // it was part of a plan
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Inherit makes the saved containers this stack's own, to replace or remove. It comes before any operation.
func (s *Stack) Inherit(saved Saved) {
	s.inherited = saved.Containers
	for name := range saved.Containers {
		s.created[name] = runners.Container{}
	}
}

// stillWaits reports whether an inherited container has exactly this definition, and runs.
func (s *Stack) stillWaits(ctx context.Context, idle runners.Container) bool {
	if known, ours := s.definition(idle.Name); !ours || known.Name != "" || s.inherited[idle.Name] != digestOf(idle) {
		return false
	}
	instance, err := s.sandbox.Attach(idle.Name)
	if err != nil {
		return false
	}
	status, err := instance.Status(ctx)
	return err == nil && status.Running
}

// Resume watches an inherited service again, and reports whether it is as it was left.
func (s *Stack) Resume(ctx context.Context, name string, container runners.Container, saved Saved) (intact bool, err error) {
	if _, created := saved.Containers[container.Name]; !created {
		return false, nil
	}
	s.mu.Lock()
	s.created[container.Name] = container
	s.mu.Unlock()
	was, started := saved.Standings[container.Name]
	if !started {
		return false, nil
	}
	instance, err := s.sandbox.Attach(container.Name)
	if err != nil {
		return false, err
	}
	return s.Supervisor.Resume(ctx, supervise.Service{Key: container.Name, Name: name, Instance: instance, Container: container}, was)
}

// Resume does the same for a process that is to listen on port.
func (ps *Processes) Resume(ctx context.Context, name string, port int, saved Saved, marks Marks) (intact bool, err error) {
	mark, started := saved.Processes[name]
	if !started {
		return false, nil
	}
	key, found := supervise.ProcessKey(name), marked{marks, mark}
	p := ps.newProcess(name)
	p.port, p.began, p.started = port, saved.Standings[key].StartedAt, Started{Process: found}
	ps.mu.Lock()
	ps.running[name] = p
	ps.mu.Unlock()
	return ps.supervisor.Resume(ctx, supervise.Service{Key: key, Name: name, Instance: resumedProcess{p, found}}, saved.Standings[key])
}

// Marks turns the processes of a sandbox into text and back. Finder may be nil, and then no process has a mark.
type Marks struct {
	Finder  runners.Finder
	Sandbox string
}

// Of is empty for a process that no other program can find.
func (m Marks) Of(process runners.Process) string {
	if found, ok := process.(marked); ok {
		return found.mark
	} else if m.Finder == nil {
		return ""
	}
	return m.Finder.Mark(process)
}

// Process returns one that can be killed, and not waited for.
func (m Marks) Process(mark string) runners.Process { return marked{m, mark} }

type marked struct {
	marks Marks
	mark  string
}

func (marked) Wait() (int, error) { return 0, errors.ErrUnsupported }

func (m marked) Kill(ctx context.Context) error {
	return m.marks.Finder.Kill(ctx, m.marks.Sandbox, m.mark)
}

// resumedProcess is the [supervise.Instance] of a process that is no child of this program, so its exit status is lost.
type resumedProcess struct {
	*process
	found marked
}

func (p resumedProcess) Status(ctx context.Context) (runners.Status, error) {
	running, err := p.found.marks.Finder.Running(ctx, p.found.marks.Sandbox, p.found.mark)
	return runners.Status{StartedAt: p.began, Running: running, ExitCode: runners.MissedExit}, err
}

func (p resumedProcess) Wait(ctx context.Context, _ time.Time) (int, error) {
	for {
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-time.After(pollEvery):
		}
		if status, err := p.Status(ctx); err != nil || !status.Running {
			return runners.MissedExit, err
		}
	}
}
