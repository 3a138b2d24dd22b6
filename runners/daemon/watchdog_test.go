package daemon

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

// slowEngine takes as long over each method as delays says, and is quick with the others.
type slowEngine struct {
	runners.Containers
	delays map[string]time.Duration
}

func (slowEngine) Info() runners.EngineInfo { return runners.EngineInfo{} }

func (e slowEngine) Inspect(ctx context.Context, _ string) (runners.State, error) {
	return runners.State{}, sleep(ctx, e.delays["Inspect"])
}

func (e slowEngine) Exec(ctx context.Context, _ string, _ runners.Exec) (int, error) {
	return 0, sleep(ctx, e.delays["Exec"])
}

func (e slowEngine) Remove(ctx context.Context, resource runners.Resource) error {
	return sleep(ctx, e.delays[resource.Name])
}

func (e slowEngine) Logs(ctx context.Context, _ string, _ bool, stdout, _ io.Writer) error {
	_, _ = stdout.Write(nil)
	return context.Cause(ctx)
}

type slowWriter struct{}

func (slowWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Hour)
	return len(p), nil
}

func watching(t *testing.T, delays map[string]time.Duration, test func(t *testing.T, engine runners.Containers, began time.Time)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, place{engine: slowEngine{delays: delays}}.wrapped(nil, nil).engine, time.Now())
		time.Sleep(2 * slowCall) // for the last tick and ping
	})
}

func TestALongCommandIsLeftAloneWhileTheEngineAnswers(t *testing.T) {
	watching(t, map[string]time.Duration{"Exec": time.Hour}, func(t *testing.T, engine runners.Containers, _ time.Time) {
		_, err := engine.Exec(t.Context(), "web", runners.Exec{})
		assert.NilError(t, err)
	})
}

func TestASilentEngineEndsEveryCallAndIsNotWaitedForAgain(t *testing.T) {
	watching(t, map[string]time.Duration{"Exec": time.Hour, "Inspect": time.Hour, "web": time.Hour}, func(t *testing.T, engine runners.Containers, began time.Time) {
		_, err := engine.Exec(t.Context(), "web", runners.Exec{})
		assert.ErrorIs(t, err, runners.ErrHung)
		assert.ErrorIs(t, engine.Remove(t.Context(), runners.Resource{Name: "web"}), runners.ErrHung)
		assert.Equal(t, time.Since(began), silenceLimit)
	})
}

func TestACallMayWaitBehindOthersOfItsKind(t *testing.T) {
	delays := map[string]time.Duration{"first": 20 * time.Second, "second": 40 * time.Second, "stuck": time.Hour}
	watching(t, delays, func(t *testing.T, engine runners.Containers, began time.Time) {
		errs := make(chan error)
		for name := range delays {
			go func() { errs <- engine.Remove(t.Context(), runners.Resource{Name: name}) }()
		}
		assert.NilError(t, <-errs)
		assert.NilError(t, <-errs)
		assert.ErrorIs(t, <-errs, runners.ErrHung)
		assert.Assert(t, time.Since(began) <= 40*time.Second+quickCall)
	})
}

func TestASlowReaderIsNotTakenForASilentEngine(t *testing.T) {
	watching(t, nil, func(t *testing.T, engine runners.Containers, _ time.Time) {
		assert.NilError(t, engine.Logs(t.Context(), "web", false, slowWriter{}, nil))
	})
}
