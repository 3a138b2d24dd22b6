package execute

import (
	"context"
	"errors"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

func TestTheVerdictFollowsFromHowOperationsEnded(t *testing.T) {
	expired, cancel := fault.WithTimeout(t.Context(), 0, "the limit")
	defer cancel()
	var (
		seed     = plan.Operation{Stage: plan.Provision, Kind: plan.KindStep, Name: "seed"}
		test     = plan.Operation{Stage: plan.Validate, Kind: plan.KindStep, Name: "test"}
		dump     = plan.Operation{Stage: plan.Teardown, Kind: plan.KindStep, Name: "dump"}
		remove   = plan.Operation{Stage: plan.Teardown, Kind: plan.KindRemove}
		optional = plan.Operation{Stage: plan.Provision, Kind: plan.KindReady, Name: "cache", Ready: &plan.Ready{Optional: true}}

		exited   = &fault.ExitError{Status: 2}
		lost     = errors.New("lost")
		timedOut = context.Cause(expired)
	)
	const testFailed = "step test failed: exit status 2"
	for name, c := range map[string]struct {
		endings []ending
		verdict event.Verdict
		// status is that of the last ending.
		status   event.Status
		failures []string
		refused  bool
	}{
		"a test fails": {endings: []ending{{op: test, err: exited}}, verdict: event.Failed, status: event.StatusFailed, failures: []string{testFailed}},
		"a test is slow": {
			endings: []ending{{op: test, err: timedOut}}, verdict: event.Failed, status: event.StatusFailed,
			failures: []string{"step test timed out after 0s (the limit)"},
		},
		"a test cannot be run": {
			endings: []ending{{op: test, err: lost}}, verdict: event.Error, status: event.StatusFailed, failures: []string{"step test failed: lost"},
		},
		"a test is refused": {
			endings: []ending{{op: test, err: spec.Problems{{Message: "no"}}}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"step test failed: no"}, refused: true,
		},
		"provisioning fails": {
			endings: []ending{{op: seed, err: exited}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"provision step seed failed: exit status 2"},
		},
		"the run's limit explains an error": {
			endings: []ending{{op: seed, err: lost, interrupt: timedOut}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"provision step seed timed out after 0s (the limit)"},
		},
		"a worded error stays as it is, and counts once": {
			endings: []ending{{op: seed, err: fault.Newf("db died")}, {op: test, err: fault.Newf("db died")}},
			verdict: event.Error, status: event.StatusFailed, failures: []string{"db died"},
		},
		"a broken sandbox goes first": {
			endings: []ending{{op: test, err: exited}, {op: remove, err: lost}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"remove failed: lost", testFailed},
		},
		"a teardown step fails after a pass": {
			endings: []ending{{op: dump, err: exited}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"teardown step dump failed: exit status 2"},
		},
		"a teardown step fails after a failed test": {
			endings: []ending{{op: test, err: exited}, {op: dump, err: exited}}, verdict: event.Failed, status: event.StatusFailed,
			failures: []string{testFailed, "teardown step dump failed: exit status 2"},
		},
		"a teardown step has no place": {endings: []ending{{op: dump, err: errNoPlace}}, verdict: event.Passed, status: event.StatusSkipped},
		"an optional service fails":    {endings: []ending{{op: optional, err: lost}}, verdict: event.Passed, status: event.StatusSkipped},
		"an optional service uses up the run's time": {
			endings: []ending{{op: optional, err: lost, interrupt: timedOut}}, verdict: event.Error, status: event.StatusFailed,
			failures: []string{"ready cache timed out after 0s (the limit)"},
		},
		"what a failure aborts is no failure": {
			endings: []ending{{op: seed, err: fault.Newf("db died")}, {op: seed, err: lost, interrupt: errAborted}},
			verdict: event.Error, status: event.StatusCancelled, failures: []string{"db died"},
		},
		"a test fails by itself as the run is cancelled": {
			endings: []ending{{op: test, err: exited, interrupt: context.Canceled}}, verdict: event.Failed, status: event.StatusFailed,
			failures: []string{testFailed},
		},
		"cancelling outranks what came before and after": {
			endings: []ending{{op: test, err: exited}, {op: test, err: lost, interrupt: context.Canceled}, {op: remove, err: lost}},
			verdict: event.Cancelled, status: event.StatusFailed, failures: []string{"remove failed: lost", testFailed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			counted := tally{verdict: event.Passed}
			var last judgement
			for _, e := range c.endings {
				last = counted.judge(e)
			}
			var failures []string
			for _, failure := range counted.failures {
				failures = append(failures, failure.Message)
			}
			assert.Check(t, is.Equal(counted.verdict, c.verdict))
			assert.Check(t, is.Equal(last.status, c.status))
			assert.Check(t, is.DeepEqual(failures, c.failures))
			assert.Check(t, is.Equal(counted.refused, c.refused))
		})
	}
}

func TestATimeLimitBetweenOperationsIsNoPass(t *testing.T) {
	expired, cancel := fault.WithTimeout(t.Context(), 0, "the limit")
	defer cancel()
	for stage, want := range map[plan.Stage]event.Verdict{plan.Provision: event.Error, plan.Validate: event.Failed, plan.Teardown: event.Error} {
		counted := tally{verdict: event.Passed}
		for range 2 {
			assert.Equal(t, counted.interrupt(context.Cause(expired), stage), "the run timed out after 0s (the limit)")
		}
		assert.Check(t, is.Equal(counted.verdict, want), stage)
		assert.Check(t, is.Len(counted.failures, 1), stage)
	}
}
