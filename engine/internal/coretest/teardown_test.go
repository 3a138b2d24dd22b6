package coretest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
)

func TestAFailedTeardownStepSpoilsAPassButNotAFailedTest(t *testing.T) {
	for test, verdict := range map[string]event.Verdict{"true": event.Error, "false": event.Failed} {
		simulate(t, fmt.Sprintf(`
validate: {steps: {test: {run: %q}}}
teardown: {steps: {bad: {run: exit 9}}}`, test), func(t *testing.T, w *world) {
			expect(t, w.run(), verdict, "teardown step bad failed: exit status 9")
		})
	}
}

func TestAHungTeardownStepCostsNeitherEvidenceNorRemoval(t *testing.T) {
	simulate(t, idleDB+`
validate: {steps: {test: {run: echo proof > out/report}}}
teardown: {steps: {hung: {run: sleep inf}, next: {run: "true"}}, artifacts: ["out/*"]}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Error, "timed out after 10m0s (the limit on teardown steps)")
		assert.Check(t, is.Equal(outcome(t, result, "step:next").Status, event.StatusSkipped))
		assert.Check(t, is.Equal(w.read(result.Artifacts, "out", "report"), "proof\n"))
	})
}

func TestATeardownStepIsSkippedIfItsServiceNeverRan(t *testing.T) {
	simulate(t, idleDB+`
validate: {steps: {test: {run: "true"}}}
teardown: {steps: {dump: {service: db, run: "true"}}}`, func(t *testing.T, w *world) {
		w.fail("Start", "db")
		result := w.run()
		expect(t, result, event.Error, "service db did not start")
		assert.Check(t, is.Len(result.Failures, 1))
		assert.Check(t, is.Equal(outcome(t, result, "step:dump").Status, event.StatusSkipped))
	})
}

func TestARemovalThatFailsOrHangsIsAnErrorThatDownMends(t *testing.T) {
	for _, effect := range []memrunner.Effect{memrunner.Fail, memrunner.Hang} {
		simulate(t, idleDB+`validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
			mend := w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Destroy"}, Effect: effect})
			result := w.run()
			expect(t, result, event.Error)
			assert.Check(t, is.Contains(result.Failures[0].Fix, "cuebox down "+result.SandboxID), effect)
			assert.DeepEqual(t, w.live(), []string{result.SandboxID})
			mend()
			assert.NilError(t, w.down(result.SandboxID))
		})
	}
}

func TestServicesStopAfterThoseThatNeedThem(t *testing.T) {
	simulate(t, `
provision:
	compose:
		services:
			db: {image: busybox, command: [sh, -c, "trap 'echo goodbye; exit 0' TERM; sleep inf"]}
			app: {image: busybox, depends_on: [db]}
validate: {steps: {test: {run: sleep 1}}}
teardown: {grace: 20s}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Passed)
		stops := w.calls("Stop")
		assert.Check(t, len(stops) == 2 && strings.Contains(stops[0], "app") && strings.Contains(stops[1], "db"), stops)
		assert.Check(t, is.Equal(result.Duration, 21*time.Second), "app ignores the signal, and db does not")
		assert.Check(t, is.Equal(w.read(result.Logs, "services", "db.log"), "goodbye\n"))
	})
}

func TestCleanupSaysWhichSandboxesStay(t *testing.T) {
	for _, c := range []struct {
		cleanup, test string
		kept          bool
	}{{"always", "false", false}, {"on_success", "true", false}, {"on_success", "false", true}, {"never", "true", true}} {
		simulate(t, idleDB+fmt.Sprintf(`
validate: {steps: {test: {run: %q}}}
teardown: {cleanup: %s, steps: {last: {run: echo once}}}`, c.test, c.cleanup), func(t *testing.T, w *world) {
			result := w.run()
			assert.Check(t, is.Equal(!result.KeptUntil.IsZero(), c.kept), c)
			assert.Check(t, is.Equal(len(w.place.Left()) > 0, c.kept), c)
			assert.Check(t, is.Equal(w.output("step:last") == "", c.kept), c)
			assert.NilError(t, w.down(result.SandboxID))
			assert.Check(t, is.Equal(w.output("step:last"), "once\n"), c)
		})
	}
}

func TestOnlyARunThatPassesIsApplied(t *testing.T) {
	const profile = `validate: {steps: {test: {run: "echo new > file; %s"}}}`
	simulate(t, fmt.Sprintf(profile, "false"), func(t *testing.T, w *world) {
		w.options.Apply = true
		w.write("file", "old\n")
		expect(t, w.run(), event.Failed)
		assert.Equal(t, w.read(w.dir, "file"), "old\n")
		w.setProfile(fmt.Sprintf(profile, "true"))
		expect(t, w.run(), event.Passed)
		assert.Equal(t, w.read(w.dir, "file"), "new\n")
	})
}

func TestChangesThatCannotBeAppliedAreNeverLost(t *testing.T) {
	simulate(t, `
validate: {steps: {test: {run: "echo theirs > file; edit"}}}
teardown: {steps: {last: {run: echo once}}}`, func(t *testing.T, w *world) {
		w.options.Apply = true
		w.write("file", "old\n")
		w.place.Define("edit", func(*memrunner.Process) int {
			assert.Check(t, os.WriteFile(filepath.Join(w.dir, "file"), []byte("my own edit\n"), 0o600))
			return 0
		})
		result := w.run()
		expect(t, result, event.Error, "its changes were not applied")
		assert.Check(t, is.Equal(w.read(w.dir, "file"), "my own edit\n"))

		assert.NilError(t, w.down(result.SandboxID))
		assert.Check(t, is.Equal(w.output("step:last"), "once\n"))
		sandbox, err := w.engine().Sandbox(result.SandboxID)
		assert.NilError(t, err)
		assert.Check(t, is.Contains(w.read(sandbox.Patch), "+theirs"))
	})
}
