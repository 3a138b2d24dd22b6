package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/command"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/warm"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Exec is a command to run in a sandbox that is up.
type Exec struct {
	Run spec.Run
	// Service is where to run it; empty means the sandbox's host, in the workspace.
	Service string
	// Step, in place of Service, names a step whose container, folder and variables the command gets.
	Step string
	runners.Streams
}

// Exec runs a command as a step would be run, and returns its exit status. Secrets
// are masked in its output, except on a terminal, where that would hold up the echo.
func (e *Engine) Exec(ctx context.Context, id string, exec Exec) (int, error) {
	s, err := e.env.OpenLive(ctx, id, "run a command")
	if err != nil {
		return 0, err
	}
	defer s.Close()
	if exec.Terminal == nil && len(s.Secrets.Unmasked) > 0 {
		return 0, s.Secrets.Unmasked
	}
	like, err := exec.place(s)
	if err != nil {
		return 0, err
	}
	if exec.Terminal == nil && s.Secrets.Any() {
		for _, stream := range []*io.Writer{&exec.Stdout, &exec.Stderr} {
			if *stream != nil {
				masked := s.Secrets.Mask.Writer(*stream)
				defer masked.Close()
				*stream = masked
			}
		}
	}
	warm.NoteExec(s)
	exit, err := command.New(s, nil).RunAdHoc(ctx, exec.Run, like, exec.Streams)
	if errors.Is(err, runners.ErrNotRunning) {
		return 0, notRunning(ctx, s, like.Container)
	}
	return exit, err
}

// place returns a step that runs where the command is to.
func (exec Exec) place(s *session.Session) (plan.Step, error) {
	if exec.Step == "" {
		container, known := s.Plan.ContainerOf(exec.Service)
		if exec.Service != "" && !known {
			return plan.Step{}, unknownService(s.ID, exec.Service, s.Plan.Services())
		}
		return plan.Step{Container: container}, nil
	}
	problem := spec.Problem{Message: fmt.Sprintf("the last run in sandbox %s had no step %q", s.ID, exec.Step)}
	var names []string
	for _, op := range s.Plan.Of(plan.KindStep) {
		if op.Name == exec.Step {
			return *op.Step, nil
		}
		names = append(names, op.Name)
		problem.Fix = "It had: " + strings.Join(names, ", ") + "."
	}
	return plan.Step{}, spec.Problems{problem}
}

func notRunning(ctx context.Context, s *session.Session, container string) error {
	i := slices.IndexFunc(s.Plan.Of(plan.KindStart), func(op plan.Operation) bool { return op.Start.Container == container })
	if i < 0 {
		return runners.ErrNotRunning
	}
	service := s.Plan.Services()[i]
	if instance, err := s.Sandbox.Attach(s.Named(container)); err == nil {
		if status, err := instance.Status(ctx); err == nil && status.StartedAt.IsZero() {
			return fmt.Errorf("service %s is not running: provisioning ended before it was started; `cuebox run --reuse` goes on from there", service)
		}
	}
	return fmt.Errorf("service %s is not running; `cuebox logs %s %[1]s` may tell why", service, s.ID)
}

// StaleFiles names the files and folders that have changed in a kept sandbox's checkout since its workspace got
// them, less what git ignores. [Engine.Reuse] brings them in. It names none if it cannot tell.
func (e *Engine) StaleFiles(ctx context.Context, id string) []string {
	id, err := e.env.Store.Resolve(id)
	if err != nil {
		return nil
	}
	copied, err := e.env.Workspaces.Open(id)
	if err != nil {
		return nil
	}
	files, _ := copied.Refresher().StaleFiles(ctx)
	return files
}

func unknownService(id, name string, known []string) error {
	problem := spec.Problem{Message: fmt.Sprintf("sandbox %s has no service %q", id, name)}
	if len(known) > 0 {
		problem.Fix = "It has: " + strings.Join(known, ", ") + "."
	}
	return spec.Problems{problem}
}
