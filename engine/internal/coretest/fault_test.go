package coretest

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/plan"
)

var (
	seed  = flag.Uint64("fault.seed", 1, "picks the calls that faults strike")
	draws = flag.Int("fault.draws", 1, "how many calls of each method each kind of fault strikes")
)

// everything is a profile with each kind of operation. The service db passes its probe, and then runs script.
func everything(script string) string {
	return `
provision:
	compose: {files: [compose.yaml], services: {db: {command: [sh, -c, "httpd -p 80 & ` + script + `"]}}}
	processes: {web: {run: httpd -p $PORT}}
	ready: {db: {tcp: "db:80"}, web: {tcp: web}, migrate: {exit: 0}}
	steps: {seed: {service: db, run: sleep 1}}
validate:
	steps:
		host: {run: "sleep 1; echo proof > report"}
		image: {image: busybox, run: sleep 1}
		last: {service: app, run: sleep 1}
teardown: {steps: {dump: {service: db, run: "true"}}, artifacts: [report], grace: 1s}
constraints: {timeout: 20s}`
}

func writeEverything(w *world) {
	w.write("Dockerfile", "FROM busybox\n")
	w.write("compose.yaml", `
services:
  db: {image: busybox, ports: ["8080:80"], volumes: ["data:/data"]}
  migrate: {image: busybox, command: ["true"], depends_on: [db]}
  app: {build: ., depends_on: {migrate: {condition: service_completed_successfully}}}
volumes: {data: {}}`)
}

// harmless reports whether a fault at this call hides nothing, so that a sound run may pass in spite of it.
func harmless(call *memrunner.Call, effect memrunner.Effect) bool {
	if call == nil { // The number of a probe's calls varies, so a late one may never come.
		return true
	}
	switch call.Method {
	case "Sockets", "Machine.Dial": // A probe is repeated.
		return true
	case "Status": // A watcher's look is repeated at the end of validation, where it must succeed.
		return true
	case "Logs", "OOMKills": // Evidence is saved, and children are counted, only as far as that can be done.
		return true
	case "Stop": // The removal that follows is verified.
		return true
	case "Wait", "Process.Wait": // No answer is due about what runs to the end.
		return effect != memrunner.Fail && regexp.MustCompile(`-(db|app)-1$|httpd`).MatchString(call.Subject)
	}
	return false
}

func TestAFaultAtAnyCallLeavesNothingAndHidesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		script  string
		verdict event.Verdict
	}{
		"sound":  {"sleep inf", event.Passed},
		"broken": {"sleep 3.5; exit 1", event.Error}, // during the last step
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, everything(c.script), func(t *testing.T, w *world) {
				writeEverything(w)
				p := w.plan(w.request)
				before := len(w.place.Calls())
				expect(t, w.runPlan(t.Context(), p), c.verdict)
				counts := map[string]int{}
				for _, call := range w.place.Calls()[before:] {
					counts[call.Method]++
				}
				random := rand.New(rand.NewPCG(*seed, 0))
				for _, method := range slices.Repeat(slices.Sorted(maps.Keys(counts)), *draws) {
					effects := []memrunner.Effect{memrunner.Fail, memrunner.LoseAnswer, memrunner.Hang}
					if c.verdict != event.Passed {
						effects = effects[random.IntN(len(effects)):][:1]
					}
					for _, effect := range effects {
						fault := memrunner.Fault{Call: memrunner.Call{Method: method}, Nth: 1 + random.IntN(counts[method]), Effect: effect}
						runWithFault(t, w, p, fault, c.verdict == event.Passed)
					}
				}
			})
		})
	}
}

func runWithFault(t *testing.T, w *world, p *plan.Plan, fault memrunner.Fault, sound bool) {
	var struck atomic.Pointer[memrunner.Call]
	fault.Struck = func(call memrunner.Call) { struck.Store(&call) }
	mend := w.place.Inject(fault)
	result := w.runPlan(t.Context(), p)
	mend()
	what := fmt.Sprintf("%s at call %d of %s (%v): %v", fault.Effect, fault.Nth, fault.Method, struck.Load(), result.Failures)

	if result.Verdict == event.Passed {
		assert.Check(t, sound && harmless(struck.Load(), fault.Effect), "the run passed: %s", what)
		for _, outcome := range result.Outcomes {
			assert.Check(t, outcome.Status == event.StatusPassed, "the run passed without %s: %s", outcome.ID, what)
		}
	} else {
		assert.Check(t, result.Verdict != event.Cancelled && len(result.Failures) > 0, "no cause is given: %s", what)
		// A call that hangs in a step looks like a slow test.
		assert.Check(t, result.Verdict == event.Error || fault.Effect == memrunner.Hang, "a test got the blame: %s", what)
	}
	if strings.Contains(fmt.Sprint(result.Failures), "cuebox down "+result.SandboxID) {
		_, err := w.gc(engine.GCOptions{})
		assert.Check(t, err, what)
	}
	assert.Assert(t, is.Len(w.place.Left(), 0), what)
	assert.Assert(t, is.Len(w.live(), 0), what)
}

func TestARunCanBeCancelledAtEveryOperation(t *testing.T) {
	simulate(t, everything("sleep inf"), func(t *testing.T, w *world) {
		writeEverything(w)
		p := w.plan(w.request)
		for _, op := range p.Operations {
			ctx, cancel := context.WithCancel(t.Context())
			finished := map[string]int{}
			w.onEvent = func(body event.Body) {
				switch body := body.(type) {
				case event.OperationStarted:
					if body.ID == op.ID {
						cancel()
					}
				case event.OperationFinished:
					finished[body.ID]++
				}
			}
			result := w.runPlan(ctx, p)
			assert.Check(t, ctx.Err() != nil, "%s never began", op.ID)
			cancel()

			want := event.Cancelled
			if op.Stage == plan.Teardown { // the verdict stands, and teardown goes on
				want = event.Passed
			}
			assert.Check(t, is.Equal(result.Verdict, want), op.ID)
			assert.Check(t, is.Len(result.Failures, 0), op.ID)
			for _, other := range p.Operations {
				assert.Check(t, is.Equal(finished[other.ID], 1), "%s, when cancelled at %s", other.ID, op.ID)
			}
			assert.Assert(t, is.Len(w.place.Left(), 0), op.ID)
			assert.Assert(t, is.Len(w.live(), 0), op.ID)
		}
	})
}

func TestCancellingEndsAStepThatIsRunning(t *testing.T) {
	for place, where := range places {
		t.Run(place, func(t *testing.T) {
			simulate(t, idleDB+"validate: {steps: {test: {"+where+", run: sleep inf, retries: 3}}}", func(t *testing.T, w *world) {
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(5*time.Second, cancel)
				result := w.runPlan(ctx, w.plan(w.request))
				expect(t, result, event.Cancelled)
				assert.Check(t, is.Equal(result.Duration, 5*time.Second))
				assert.Check(t, is.Equal(outcome(t, result, "step:test").Attempts, 1))
			})
		})
	}
}
