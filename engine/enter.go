package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Exec is a command to run in a sandbox that is up.
type Exec struct {
	Run spec.Run
	// Service is where to run it; empty means the sandbox's host, in the workspace.
	Service string
	runners.Streams
}

// Exec runs a command as a step would be run, and returns its exit status. Secrets
// are masked in its output, except on a terminal, where that would hold up the echo.
func (e *Engine) Exec(ctx context.Context, id string, exec Exec) (int, error) {
	s, err := e.enter(ctx, id, "run a command")
	if err != nil {
		return 0, err
	}
	defer s.close()
	if exec.Terminal == nil && len(s.unmasked) > 0 {
		return 0, s.unmasked
	}
	step := plan.Step{Command: plan.Command{Args: plan.Argv(exec.Run, new(s.stack.Host.Info()))}}
	if exec.Service != "" {
		if step.Container, err = s.containerOf(exec.Service); err != nil {
			return 0, err
		}
		step.Args = plan.Argv(exec.Run, nil)
	}
	if exec.Terminal == nil && len(s.secrets) > 0 {
		for _, stream := range []*io.Writer{&exec.Stdout, &exec.Stderr} {
			if *stream != nil {
				masked := s.mask.Writer(*stream)
				defer masked.Close()
				*stream = masked
			}
		}
	}
	exit, err := s.executeAsked(ctx, step, exec)
	if errors.Is(err, runners.ErrNotRunning) {
		return 0, fmt.Errorf("service %s is not running; `cuebox logs %s %[1]s` may tell why", exec.Service, s.id)
	}
	return exit, err
}

// enter opens a sandbox that is up, without owning it.
func (e *Engine) enter(ctx context.Context, id, move string) (*sandbox, error) {
	s, err := e.load(id)
	if err != nil {
		return nil, err
	}
	if err := s.record.Require(move, state.Ready, state.Active, state.Failed); err != nil {
		return nil, err
	}
	if hasLapsed(s.record) {
		return nil, fmt.Errorf("%w; `cuebox extend %s` gives it more time", &MoveError{ID: s.id, State: state.Expired, Move: move}, s.id)
	}
	if err := s.reconnect(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) containerOf(service string) (string, error) {
	var names []string
	for _, op := range s.plan.Operations {
		if op.Start != nil && op.Name == service {
			return op.Start.Container, nil
		} else if op.Start != nil {
			names = append(names, op.Name)
		}
	}
	return "", unknownService(s.id, service, names)
}

func unknownService(id, name string, known []string) error {
	problem := spec.Problem{Message: fmt.Sprintf("sandbox %s has no service %q", id, name)}
	if len(known) > 0 {
		problem.Fix = "It has: " + strings.Join(known, ", ") + "."
	}
	return spec.Problems{problem}
}

// Logs says whose output to read, and where it goes.
type Logs struct {
	// Names holds services and processes; empty means all.
	Names []string
	// Follow goes on with new output until the sandbox or ctx ends.
	Follow bool
	// Open is called once for each service or process. With Follow the writers are used side by side.
	Open func(name string) io.WriteCloser
}

// Logs copies what a sandbox's services and processes have printed: from the
// sandbox while it exists, and afterwards from what was saved.
func (e *Engine) Logs(ctx context.Context, id string, logs Logs) error {
	s, err := e.load(id)
	if err != nil {
		return err
	}
	defer s.close()
	members, err := s.loggers(ctx)
	if err != nil {
		return err
	}
	var known []string
	for _, member := range members {
		known = append(known, member.Name)
	}
	for _, name := range logs.Names {
		if !slices.Contains(known, name) {
			return unknownService(s.id, name, known)
		}
	}
	var copies errgroup.Group
	if !logs.Follow {
		copies.SetLimit(1)
	}
	for _, member := range members {
		if len(logs.Names) == 0 || slices.Contains(logs.Names, member.Name) {
			copies.Go(func() error {
				w := logs.Open(member.Name)
				return errors.Join(member.CopyOutput(ctx, w, logs.Follow), w.Close())
			})
		}
	}
	return copies.Wait()
}

func (s *sandbox) loggers(ctx context.Context) ([]stack.Member, error) {
	if s.record.State != state.Destroyed {
		if len(s.unmasked) > 0 {
			return nil, s.unmasked
		}
		if err := s.reconnect(ctx); err != nil {
			return nil, err
		}
		s.stack.Adopt(ctx, s.recordedMembers())
		return s.stack.Members(), nil
	}
	dir := s.store.Logs(s.id, "services")
	entries, _ := os.ReadDir(dir) // a sandbox without services has no such folder
	var members []stack.Member
	for _, entry := range entries {
		copyOutput := func(_ context.Context, w io.Writer, _ bool) error {
			saved, err := os.Open(filepath.Join(dir, entry.Name()))
			if err != nil {
				return err
			}
			defer saved.Close()
			_, err = io.Copy(w, saved)
			return err
		}
		members = append(members, stack.Member{Name: strings.TrimSuffix(entry.Name(), ".log"), CopyOutput: copyOutput})
	}
	return members, nil
}
