package memrunner_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func TestConformance(t *testing.T) {
	place := memrunner.New()
	t.Cleanup(func() {
		assert.Check(t, is.Len(place.Left(), 0))
		place.Close()
	})
	runnertest.Runner(t, func(*testing.T) runners.Runner { return place.Runner() }, runnertest.RunnerOptions{Image: "busybox"})
}

func TestAFaultStrikesItsCallAlone(t *testing.T) {
	for effect, want := range map[memrunner.Effect]struct {
		err  error
		left []string
	}{
		memrunner.Fail:       {memrunner.ErrInjected, []string{"volume a", "volume c"}},
		memrunner.Panic:      {memrunner.ErrInjected, []string{"volume a", "volume c"}},
		memrunner.Hang:       {context.DeadlineExceeded, []string{"volume a", "volume c"}},
		memrunner.LoseAnswer: {memrunner.ErrInjected, []string{"volume a", "volume b", "volume c"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			place := memrunner.New()
			defer place.Close()
			place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Ensure"}, Nth: 2, Effect: effect})
			sandbox, err := place.Runner().Open(t.Context(), runners.Connection{Containers: true}, runners.Identity{ID: "one"})
			assert.NilError(t, err)
			ensure := func(name string) (err error) {
				defer func() {
					panicked, ok := recover().(error)
					assert.Check(t, ok == (effect == memrunner.Panic && name == "b"))
					err = errors.Join(err, panicked)
				}()
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				return sandbox.Ensure(ctx, runners.Shared{Volume: &runners.Volume{Name: name}})
			}
			assert.NilError(t, ensure("a"))
			assert.ErrorIs(t, ensure("b"), want.err, effect)
			assert.NilError(t, ensure("c"))
			assert.DeepEqual(t, place.Left(), want.left)
		})
	}
}
