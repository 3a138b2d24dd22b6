package engine_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

const watchedSpec = `profiles: e2e: {
	provision: {
		processes: idler: {run: "echo up; exec sleep 10000", sources: ["process"]}
		ready: idler: log: "up"
	}
	validate: steps: test: run: ["echo", "hello"]
}`

// watching is Engine.Watch at work in the background.
type watching struct {
	t        *testing.T
	dir      string
	requests chan engine.WatchRequest
	verdicts chan event.Result
}

func startWatching(t *testing.T) *watching {
	w, stateDir := &watching{t, t.TempDir(), make(chan engine.WatchRequest), make(chan event.Result)}, t.TempDir()
	w.save("cuebox.cue", watchedSpec)
	e := engine.New(engine.Config{StateDir: stateDir, Environ: os.Environ(), Connector: thisMachine{stateDir}})
	options := engine.WatchOptions{Requests: w.requests, Plan: func(ctx context.Context) (*plan.Plan, error) {
		loaded, err := spec.Load(ctx, w.dir, spec.Options{})
		if err != nil {
			return nil, err
		}
		profile, err := loaded.Profile(ctx, "")
		if err != nil {
			return nil, err
		}
		return e.Plan(ctx, profile, plan.Request{})
	}}
	options.Events = func(e event.Event) {
		if finished, ok := e.Body.(event.RunFinished); ok {
			select {
			case w.verdicts <- finished.Result:
			case <-t.Context().Done():
			}
		}
	}
	ended := make(chan error)
	go func() { ended <- e.Watch(t.Context(), w.dir, options) }()
	t.Cleanup(func() {
		assert.Check(t, <-ended)
		e.Close()
	})
	w.passes()
	return w
}

// save replaces a file in one move, so that it is one change.
func (w *watching) save(name, text string) {
	draft := filepath.Join(w.dir, name+"~")
	assert.NilError(w.t, os.WriteFile(draft, []byte(text), 0o644))
	assert.NilError(w.t, os.Rename(draft, filepath.Join(w.dir, name)))
}

func (w *watching) passes() event.Result {
	w.t.Helper()
	select {
	case result := <-w.verdicts:
		assert.Equal(w.t, result.Verdict, event.Passed, "%v", result.Failures)
		return result
	case <-time.After(2 * time.Minute):
		w.t.Fatal("no verdict came")
		return event.Result{}
	}
}

type footprint struct{ heap, goroutines, files int }

// rerun returns the least that this process held after any of the last few rounds, since a round's last goroutines take a moment to end.
func (w *watching) rerun(from, to int) footprint {
	least := footprint{1 << 30, 1 << 30, 1 << 30}
	for n := from; n < to; n++ {
		switch n % 10 {
		case 0:
			w.save("process", strconv.Itoa(n))
		case 1:
			w.save("cuebox.cue", watchedSpec+"// "+strconv.Itoa(n))
		case 2, 3:
			w.save("source", strconv.Itoa(n))
		default:
			w.requests <- engine.RerunAll
		}
		if w.passes(); n < to-5 {
			continue
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		files, err := os.ReadDir("/proc/self/fd")
		assert.NilError(w.t, err)
		least = footprint{min(least.heap, int(memory.HeapAlloc)), min(least.goroutines, runtime.NumGoroutine()), min(least.files, len(files))}
	}
	return least
}

// CUEBOX_TEST_RERUNS asks for more reruns, within the same bounds.
func TestWatchStaysFlat(t *testing.T) {
	const warmUp = 20
	reruns, err := strconv.Atoi(os.Getenv("CUEBOX_TEST_RERUNS"))
	if err != nil {
		reruns = 100
	}
	w := startWatching(t)
	before, after := w.rerun(0, warmUp), w.rerun(warmUp, warmUp+reruns)
	t.Logf("%+v, and after %d more reruns %+v", before, reruns, after)
	// The rarest kind of round comes ten times in a hundred.
	assert.Check(t, after.goroutines < before.goroutines+5)
	assert.Check(t, after.files < before.files+5)
	assert.Check(t, after.heap < before.heap+128<<10)
}

func TestWatchTakesAClosedChannelForNoRequests(t *testing.T) {
	w := startWatching(t)
	close(w.requests)
	w.save("source", "")
	assert.Equal(t, w.passes().Outcomes[0].Cause, "source changed")
}

func TestWatchRefusesToApply(t *testing.T) {
	e := engine.New(engine.Config{StateDir: t.TempDir()})
	defer e.Close()
	assert.ErrorContains(t, e.Watch(t.Context(), t.TempDir(), engine.WatchOptions{Options: engine.Options{Apply: true}}), "cannot apply")
}
