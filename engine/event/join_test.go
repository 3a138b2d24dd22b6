package event_test

import (
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
)

func share(verdict event.Verdict, status event.Status, file string) event.Result {
	began := time.Unix(1000, 0)
	r := event.Result{Verdict: verdict, Started: began, Outcomes: []event.Outcome{
		{Operation: event.Operation{ID: "step:suite", Kind: "step", Name: "suite"}, Status: status, Started: began},
	}}
	if file != "" {
		r.Files = []event.StepFiles{{Step: "suite", All: []string{"a", "b"}, Ran: []string{file}}}
		r.Tests = []event.Test{{Step: "suite", File: file, Status: event.TestPassed}}
	}
	return r
}

func TestJoinCountsNothingAsPassedThatDidNotFinish(t *testing.T) {
	for name, c := range map[string]struct {
		second event.Result
		status event.Status
		passed int
	}{
		"it passed":               {share(event.Passed, event.StatusPassed, "b"), event.StatusPassed, 2},
		"it broke after its step": {share(event.Error, event.StatusPassed, "b"), event.StatusCancelled, 1},
		"it was never ready":      {share(event.Error, event.StatusSkipped, ""), event.StatusCancelled, 1},
		"a needed step failed":    {share(event.Failed, event.StatusSkipped, ""), event.StatusCancelled, 1},
		"its step failed":         {share(event.Failed, event.StatusFailed, "b"), event.StatusFailed, 2},
	} {
		joined := event.Join([]event.Result{share(event.Passed, event.StatusPassed, "a"), c.second})
		assert.Equal(t, joined.Verdict, c.second.Verdict, name)
		assert.Equal(t, joined.Outcomes[0].Status, c.status, name)
		passed := 0
		for _, test := range joined.Tests {
			if test.Status == event.TestPassed {
				passed++
			}
		}
		assert.Equal(t, passed, c.passed, name)
	}
}
