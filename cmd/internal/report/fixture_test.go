package report

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
)

const ms = time.Millisecond

// epoch is where the clock of testing/synctest starts.
func epoch() time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) }

// hostile tries each way out of a line of text.
const hostile = "\x1b[2J\x1b]0;title\a\x00\xff\u009b\u202e</pre><script>alert(1)</script>]]>|```\r\n::error::forged\n ##[error]forged\n✓ e2e passed"

func outcome(stage, id string, from, to time.Duration, after ...string) event.Outcome {
	kind, name, _ := strings.Cut(id, ":")
	return event.Outcome{
		Operation: event.Operation{ID: id, Stage: stage, Kind: kind, Name: name, After: after},
		Status:    event.StatusPassed, Started: epoch().Add(from), Duration: to - from, Attempts: 1,
	}
}

// failedRun is a run of a small shop whose API test fails.
func failedRun() event.Result {
	smoke := outcome("validate", "step:smoke", 4600*ms, 4750*ms, "ready:web")
	smoke.ExitCode = new(0)
	api := outcome("validate", "step:api", 4750*ms, 6900*ms, "step:smoke")
	api.Status, api.ExitCode, api.Reason = event.StatusFailed, new(1), "exit status 1"
	api.File, api.Line, api.Cause = "cuebox.cue", 14, "tests/test_orders.py changed"
	browser := outcome("validate", "step:browser", 0, 0, "step:api")
	browser.Status, browser.Started, browser.Attempts, browser.Reason = event.StatusSkipped, time.Time{}, 0, "needs api"
	return event.Result{
		Profile: "e2e", Dir: "/src/shop", SandboxID: "k3x9q2", Runner: "podman", Digest: "sha256:9f2c41d07be35a6c",
		Verdict: event.Failed, Started: epoch(), Duration: 7300 * ms, Logs: "/state/logs/k3x9q2",
		Outcomes: []event.Outcome{
			outcome("provision", "workspace:", 0, 40*ms),
			outcome("provision", "network:default", 0, 90*ms),
			outcome("provision", "pull:postgres:16", 0, 1900*ms),
			outcome("provision", "build:web", 40*ms, 2600*ms, "workspace:"),
			outcome("provision", "create:db", 1900*ms, 2000*ms, "pull:postgres:16", "network:default"),
			outcome("provision", "start:db", 2000*ms, 2200*ms, "create:db"),
			outcome("provision", "ready:db", 2200*ms, 3800*ms, "start:db"),
			outcome("provision", "create:web", 2600*ms, 2700*ms, "build:web"),
			outcome("provision", "start:web", 3800*ms, 4000*ms, "create:web", "ready:db"),
			outcome("provision", "ready:web", 4000*ms, 4600*ms, "start:web"),
			smoke, api, browser,
			outcome("teardown", "remove:sandbox", 6900*ms, 7300*ms),
		},
		Failures: []event.Failure{{
			Operation: "step:api", Message: "step api failed: exit status 1",
			Evidence: []event.Evidence{{Title: "last output", Text: apiOutput}},
			Fix:      "look around in the sandbox:\ncuebox run --keep",
		}},
		Services: []event.Service{
			{Name: "db"},
			{Name: "web", Restarts: 1, Addresses: []string{"CUEBOX_ADDR_WEB_80=127.0.0.1:41873"}},
		},
	}
}

const apiOutput = "test_list_orders ... ok\ntest_place_order ... FAIL\nAssertionError: 500 != 201\n"

func passedRun() event.Result {
	return event.Result{
		Profile: "unit", Dir: "/src/shop", SandboxID: "m7p1", Runner: "local", Verdict: event.Passed, Started: epoch(), Duration: 250 * ms,
		Outcomes: []event.Outcome{outcome("validate", "step:test", 0, 250*ms)},
	}
}

// hostileRun has hostile text wherever a user's can be.
func hostileRun() event.Result {
	r := passedRun()
	r.Profile, r.Verdict, r.Warnings = "::"+hostile, event.Failed, []string{hostile}
	o := &r.Outcomes[0]
	o.Name, o.Cause, o.File, o.Reason, o.Status = "::"+hostile, hostile, hostile, hostile, event.StatusFailed
	r.Failures = []event.Failure{{Operation: o.ID, Message: hostile, Fix: hostile, Evidence: []event.Evidence{{Title: hostile, Text: hostile}}}}
	r.Services = []event.Service{{Name: hostile, Restarts: 2, Addresses: []string{hostile}}}
	return r
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NilError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	assert.NilError(t, err)
	return string(data)
}

// eventsOf returns the events that lead to a result. Each step that ran prints output.
func eventsOf(r event.Result, output string) []event.Event {
	var events []event.Event
	add := func(at time.Time, body event.Body) {
		events = append(events, event.Event{Time: at, Sandbox: r.SandboxID, Body: body})
	}
	operations := each(r.Outcomes, func(o event.Outcome) event.Operation { return o.Operation })
	add(r.Started, event.RunStarted{Profile: r.Profile, Dir: r.Dir, Runner: r.Runner, Operations: operations})
	for _, o := range r.Outcomes {
		if o.Started.IsZero() {
			add(events[len(events)-1].Time, event.OperationFinished{Outcome: o})
			continue
		}
		add(o.Started, event.OperationStarted{ID: o.ID, Attempt: 1})
		if o.Kind == "pull" {
			add(o.Started.Add(o.Duration/2), event.Progress{ID: o.ID, Text: "3 layers", Done: 60e6, Total: 150e6})
		}
		if o.Kind == kindStep {
			add(o.Started, event.Output{ID: o.ID, Data: []byte(output)})
		}
		add(ended(o), event.OperationFinished{Outcome: o})
	}
	add(r.Started.Add(r.Duration), event.RunFinished{Result: r})
	slices.SortStableFunc(events, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	return events
}
