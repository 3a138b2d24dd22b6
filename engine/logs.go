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

	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/supervise"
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
	if logs.Open == nil {
		return errors.New("the output has nowhere to go: set Logs.Open")
	}
	recorded, err := e.env.Load(id)
	if err != nil {
		return err
	}
	defer recorded.Handle.Close()
	if recorded.Handle.Record().State == state.Destroyed {
		return logs.copy(ctx, recorded, savedServiceLogs(recorded))
	}
	if len(recorded.Secrets.Unmasked) > 0 {
		return recorded.Secrets.Unmasked
	}
	s, err := recorded.Open(ctx)
	if err != nil {
		return err
	}
	defer s.Stack.Close()
	s.AdoptServices(ctx)
	return logs.copy(ctx, recorded, s.Stack.Supervisor.Outputs())
}

func (logs Logs) copy(ctx context.Context, recorded *session.Recorded, outputs []supervise.Output) error {
	if len(logs.Names) > 0 {
		outputs = append(outputs, savedStepLogs(recorded)...)
	}
	var known []string
	for _, output := range outputs {
		known = append(known, output.Name)
	}
	for _, name := range logs.Names {
		if !slices.Contains(known, name) {
			return unknownService(recorded.ID, name, known)
		}
	}
	var copies errgroup.Group
	if !logs.Follow {
		copies.SetLimit(1)
	}
	for _, output := range outputs {
		if len(logs.Names) == 0 || slices.Contains(logs.Names, output.Name) {
			copies.Go(func() error {
				w := logs.Open(output.Name)
				return errors.Join(output.Copy(ctx, w, logs.Follow), w.Close())
			})
		}
	}
	return copies.Wait()
}

func savedServiceLogs(recorded *session.Recorded) (outputs []supervise.Output) {
	dir := recorded.Env.Store.Logs(recorded.ID, "services")
	entries, _ := os.ReadDir(dir) // a sandbox without services has no such folder
	for _, entry := range entries {
		outputs = append(outputs, savedLog(strings.TrimSuffix(entry.Name(), ".log"), filepath.Join(dir, entry.Name())))
	}
	return outputs
}

// savedStepLogs returns those of the steps that have printed something.
func savedStepLogs(recorded *session.Recorded) (outputs []supervise.Output) {
	for _, op := range recorded.Plan.Of(plan.KindStep) {
		path := execute.LogPath(recorded.Env.Store, recorded.ID, recorded.Plan, op.ID)
		if _, err := os.Stat(path); err == nil {
			outputs = append(outputs, savedLog(op.Name, path))
		}
	}
	return outputs
}

func savedLog(name, path string) supervise.Output {
	return supervise.Output{Name: name, Copy: func(_ context.Context, w io.Writer, _ bool) error {
		saved, err := os.Open(path)
		if err != nil {
			return err
		}
		defer saved.Close()
		_, err = io.Copy(w, saved)
		return err
	}}
}
