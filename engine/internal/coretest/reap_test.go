package coretest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
)

const serviceAndProcess = `
provision:
	compose: {services: {db: {image: busybox}}}
	processes: {idle: {run: sleep inf}}
validate: {steps: {test: {run: sleep 5}}}
teardown: {steps: {last: {run: echo teardown}}}
constraints: {ttl: 1h}`

// orphan leaves a sandbox that nobody owns or wants, as a killed run does.
func (w *world) orphan() string {
	defer w.fail("Destroy", "")()
	result := w.run()
	expect(w.t, result, event.Error, "could not be removed")
	return result.SandboxID
}

func (w *world) gc(options engine.GCOptions) (engine.Garbage, error) {
	options.Events = w.options.Events
	return w.engine().GC(w.t.Context(), options)
}

func idsOf(sandboxes []engine.Sandbox) string {
	var ids []string
	for _, sandbox := range sandboxes {
		ids = append(ids, sandbox.ID)
	}
	return strings.Join(ids, " ")
}

func TestGCRemovesWhatHasExpiredAndWhatIsOrphanedAndNothingElse(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		expired := w.up()
		time.Sleep(2 * time.Hour)
		kept, orphan := w.up(), w.orphan()
		for _, dryRun := range []bool{true, false} {
			assert.Check(t, is.Len(w.live(), 3))
			garbage, err := w.gc(engine.GCOptions{DryRun: dryRun, KeepLogs: time.Hour})
			assert.NilError(t, err)
			assert.Check(t, is.Equal(idsOf(garbage.Expired), expired))
			assert.Check(t, is.Equal(idsOf(garbage.Orphaned), orphan))
		}
		assert.DeepEqual(t, w.live(), []string{kept})
		// The orphan's run had its teardown step, and gc gave one to the expired sandbox alone.
		assert.Check(t, is.Equal(w.output("step:last"), "teardown\nteardown\n"))

		time.Sleep(30 * time.Minute)
		assert.NilError(t, w.down(kept))
		time.Sleep(45 * time.Minute)
		garbage, err := w.gc(engine.GCOptions{KeepLogs: time.Hour})
		assert.NilError(t, err)
		assert.Check(t, is.Len(garbage.Logs, 2))
		remembered, err := w.engine().Sandboxes(true)
		assert.NilError(t, err)
		assert.Equal(t, idsOf(remembered), kept)
	})
}

func TestALiveRunIsNobodysToRemove(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		p, results := w.plan(w.request), make(chan event.Result, 1)
		go func() { results <- w.runPlan(t.Context(), p) }()
		time.Sleep(time.Second)
		garbage, err := w.gc(engine.GCOptions{})
		assert.Check(t, err)
		assert.Check(t, is.Len(garbage.Orphaned, 0))
		assert.Check(t, is.ErrorIs(w.down(w.live()[0]), engine.ErrInUse))
		expect(t, <-results, event.Passed)
	})
}

func TestTheNextRunRemovesAnOrphan(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		id := w.orphan()
		expect(t, w.run(), event.Passed)
		assert.Check(t, is.Contains(w.noticed(), "removed sandbox "+id))
	})
}

func TestGCListsOnlyWhatItRemoved(t *testing.T) {
	for _, method := range []string{"Open", "Destroy"} {
		simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
			expired, orphan := w.up(), w.orphan()
			time.Sleep(2 * time.Hour)
			mend := w.fail(method, "")
			garbage, err := w.gc(engine.GCOptions{})
			assert.Check(t, is.ErrorContains(err, expired+" could not be removed"))
			assert.Check(t, is.ErrorContains(err, orphan+" could not be removed"))
			assert.Check(t, is.Equal(idsOf(garbage.Expired)+idsOf(garbage.Orphaned), ""))

			mend()
			garbage, err = w.gc(engine.GCOptions{})
			assert.NilError(t, err)
			assert.Check(t, is.Equal(idsOf(garbage.Expired)+idsOf(garbage.Orphaned), expired+orphan))
		})
	}
}

func TestDownSaysWhatIsUnreachableAndLeavesTheSandboxForLater(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		id := w.up()
		w.place.SetUnreachable(true)
		err := w.down(id)
		assert.Check(t, is.ErrorContains(err, "the memory runner is unreachable"))
		assert.Check(t, is.ErrorContains(err, "cuebox down "+id))
		w.place.SetUnreachable(false)
		assert.NilError(t, w.down(id))
		assert.Equal(t, w.output("step:last"), "teardown\n")
	})
}

func TestDownEndsTheProcessesOfASandboxWhoseEngineIsDown(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		id := w.up()
		w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Open"}, Nth: 1})
		assert.Check(t, is.ErrorContains(w.down(id), "could not be removed"))
		left := strings.Join(w.place.Left(), "\n")
		assert.Check(t, strings.Contains(left, "container") && !strings.Contains(left, "process"), left)
		assert.NilError(t, w.down(id))
	})
}

func TestTheKeeperTriesForTwoMinutes(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		id := w.orphan()
		w.place.SetUnreachable(true)
		began := time.Now()
		assert.Check(t, is.ErrorContains(w.engine().RunKeeper(t.Context(), id, strings.NewReader("")), "unreachable"))
		assert.Check(t, is.Equal(time.Since(began), 2*time.Minute))

		time.AfterFunc(100*time.Second, func() { w.place.SetUnreachable(false) })
		assert.NilError(t, w.engine().RunKeeper(t.Context(), id, strings.NewReader("")))
	})
}

func TestTheKeeperWaitsForItsParentAndSparesAKeptSandbox(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		kept, orphan := w.up(), w.orphan()
		pipe, parent := io.Pipe()
		for _, id := range []string{kept, orphan} {
			go func() { assert.Check(t, w.engine().RunKeeper(t.Context(), id, pipe)) }()
		}
		time.Sleep(time.Minute)
		assert.Check(t, is.Len(w.live(), 2))
		parent.Close()
		synctest.Wait()
		assert.Check(t, is.DeepEqual(w.live(), []string{kept}))
		assert.NilError(t, w.down(kept))
	})
}

func TestNothingIsCreatedWithoutTheKeeper(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		w.config.Keeper = []string{filepath.Join(w.dir, "missing")}
		expect(t, w.run(), event.Error, "start the keeper")
		assert.Check(t, is.Len(w.calls("Create"), 0))
	})
}

func TestASandboxThatGCHasBegunToRemoveCannotBeExtended(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		id := w.up()
		time.Sleep(2 * time.Hour)
		var refusal error
		w.before("Open", id, func() { _, refusal = w.engine().Extend(t.Context(), id, time.Hour) })
		_, err := w.gc(engine.GCOptions{})
		assert.NilError(t, err)
		assert.ErrorContains(t, refusal, "is expired, so it cannot be extended")
	})
}

func TestDownWorksWithEitherTheRecordOrThePlanDamaged(t *testing.T) {
	for _, file := range []string{"record.json", "plan.json"} {
		simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
			id := w.up()
			assert.NilError(t, os.WriteFile(filepath.Join(w.config.StateDir, "sandboxes", id, file), []byte("{"), 0o600))
			assert.NilError(t, w.down(id))
		})
	}
}

func TestNothingIsCreatedWithoutARecord(t *testing.T) {
	simulate(t, serviceAndProcess, func(t *testing.T, w *world) {
		inTheWay := filepath.Join(w.config.StateDir, "sandboxes")
		assert.NilError(t, errors.Join(os.MkdirAll(w.config.StateDir, 0o700), os.WriteFile(inTheWay, nil, 0o600)))
		expect(t, w.run(), event.Error, "cannot record the sandbox", "CUEBOX_STATE_DIR")
		assert.Check(t, is.Len(w.calls("Create"), 0))
		assert.NilError(t, os.Remove(inTheWay))
	})
}
