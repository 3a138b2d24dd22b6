package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/internal/timeline"
	"github.com/cuebox/cuebox/engine/plan"
)

// Logs says whose output to read, and where it goes.
type Logs struct {
	// Names holds services, processes and steps; empty means all but the steps.
	Names []string
	// Follow goes on with new output until the sandbox or ctx ends.
	Follow bool
	// Tail, if set, is how many of the last lines of each are wanted, and Since leaves out
	// the older ones. Timestamps puts its time before each line. Only containers' lines have times.
	Tail       *int
	Since      time.Time
	Timestamps bool
	// Interleave writes whole lines in the order of their times, with all writers open, instead of one log after the other.
	Interleave bool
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
	outputs = slices.DeleteFunc(outputs, func(output supervise.Output) bool {
		return len(logs.Names) > 0 && !slices.Contains(logs.Names, output.Name)
	})
	if logs.Interleave {
		return logs.merge(ctx, outputs...)
	}
	var copies errgroup.Group
	if !logs.Follow {
		copies.SetLimit(1)
	}
	for _, output := range outputs {
		copies.Go(func() error {
			if logs.Tail != nil || !logs.Since.IsZero() || logs.Timestamps {
				return logs.merge(ctx, output)
			}
			w := logs.Open(output.Name)
			return errors.Join(output.Copy(ctx, w, logs.Follow, nil), w.Close())
		})
	}
	return copies.Wait()
}

func (logs Logs) merge(ctx context.Context, outputs ...supervise.Output) (err error) {
	var merged []timeline.Log
	for _, output := range outputs {
		w := logs.Open(output.Name)
		defer func() { err = errors.Join(err, w.Close()) }()
		merged = append(merged, timeline.Log{Copy: output.Copy, To: w})
	}
	return timeline.Merge(ctx, merged, timeline.Options{
		Follow: logs.Follow, Tail: *cmp.Or(logs.Tail, new(-1)), Since: logs.Since, Timestamps: logs.Timestamps,
	})
}

func savedServiceLogs(recorded *session.Recorded) (outputs []supervise.Output) {
	dir := recorded.Env.Store.Logs(recorded.ID, "services")
	entries, _ := os.ReadDir(dir) // a sandbox without services has no such folder
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".log")
		saved := timeline.Saved(filepath.Join(dir, entry.Name()), execute.TimesPath(recorded.Env.Store, recorded.ID, name))
		outputs = append(outputs, supervise.Output{Name: name, Copy: saved})
	}
	return outputs
}

// savedStepLogs returns those of the steps that have printed something.
func savedStepLogs(recorded *session.Recorded) (outputs []supervise.Output) {
	for _, op := range recorded.Plan.Of(plan.KindStep) {
		path := execute.LogPath(recorded.Env.Store, recorded.ID, recorded.Plan, op.ID)
		if _, err := os.Stat(path); err == nil {
			outputs = append(outputs, supervise.Output{Name: op.Name, Copy: timeline.Saved(path, "")})
		}
	}
	return outputs
}
