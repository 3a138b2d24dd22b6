package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// Logs says whose output to read, and where it goes.
type Logs struct {
	// Names holds services, processes and steps; empty means all but the steps.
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
	if len(logs.Names) > 0 {
		members = append(members, s.stepLogs()...)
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
		members = append(members, savedLog(strings.TrimSuffix(entry.Name(), ".log"), filepath.Join(dir, entry.Name())))
	}
	return members, nil
}

// stepLogs returns the steps that have printed something.
func (s *sandbox) stepLogs() (steps []stack.Member) {
	for _, op := range s.plan.Operations {
		path := s.store.Logs(s.id, "steps", logName(op.ID))
		if _, err := os.Stat(path); err == nil && op.Kind == plan.KindStep {
			steps = append(steps, savedLog(op.Name, path))
		}
	}
	return steps
}

func savedLog(name, path string) stack.Member {
	return stack.Member{Name: name, CopyOutput: func(_ context.Context, w io.Writer, _ bool) error {
		saved, err := os.Open(path)
		if err != nil {
			return err
		}
		defer saved.Close()
		_, err = io.Copy(w, saved)
		return err
	}}
}
