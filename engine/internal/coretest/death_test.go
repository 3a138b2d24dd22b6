package coretest

import (
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
)

func TestAServiceThatDiesBreaksTheRun(t *testing.T) {
	const port = "tcp: 'db:80'"
	for name, c := range map[string]struct {
		script, keys, probe, test string
		lag                       time.Duration
		want                      string
	}{
		"with a status":       {script: "httpd -p 80 & sleep 5; exit 3", probe: port, test: "sleep 60", want: "service db exited with status 3 during validate"},
		"a server with 0":     {script: "httpd -p 80 & sleep 5; exit 0", probe: port, test: "sleep 60", want: "exited with status 0 during validate"},
		"unprobed":            {script: "sleep 5; exit 3", test: "sleep 60", want: "exited with status 3"},
		"after its line":      {script: "echo up; sleep 5", probe: "log: up", test: "sleep 60", want: "exited with status 0"},
		"though it restarts":  {script: "httpd -p 80 & sleep 5; exit 3", keys: "restart: always", probe: port, test: "sleep 60", want: "status 3"},
		"after a quick test":  {script: "sleep 0.05; exit 3", test: "true", want: "exited with status 3"},
		"where deaths lag":    {script: "exit 3", test: "true", lag: 800 * time.Millisecond, want: "exited with status 3"},
		"for lack of memory":  {script: "sleep 5; oom; exit 137", test: "sleep 60", want: "service db was killed for lack of memory"},
		"a child, for memory": {script: "sleep 1; oom; sleep inf", test: "sleep 5", want: "a process of service db was killed for lack of memory"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneService("echo last words; "+c.script, c.keys, c.probe, c.test), func(t *testing.T, w *world) {
				w.place.Lag = c.lag
				w.place.Define("oom", func(p *memrunner.Process) int {
					p.CountOOMKill()
					return 0
				})
				result := w.run()
				expect(t, result, event.Error, c.want, "last words")
				assert.Check(t, result.Duration < 6*time.Second, "the run went on for %s", result.Duration)
			})
		})
	}
}

func TestAnUnprobedServiceMayExitWithZero(t *testing.T) {
	simulate(t, oneService("sleep 5", "", "", "sleep 60"), func(t *testing.T, w *world) { expect(t, w.run(), event.Passed) })
}

func TestRestartsBeforeValidationAreForgiven(t *testing.T) {
	script := "cat /tried && httpd -p 80; touch /tried; exit 1"
	simulate(t, oneService(script, "restart: on-failure, ports: ['80']", "tcp: 'db:80'", "fetch $CUEBOX_ADDR_DB_80"), func(t *testing.T, w *world) {
		w.place.Define("fetch", fetch(w))
		result := w.run()
		expect(t, result, event.Passed) // so the step had the port of the second run
		assert.Equal(t, result.Services[0].Restarts, 1)
	})
}

// A watcher may hear of a death only after the last step has passed.
func TestADeathThatNoWatcherHeardOfIsFoundAtTheEnd(t *testing.T) {
	for _, keys := range []string{"", "restart: always"} {
		simulate(t, oneService("httpd -p 80 & sleep 5; exit 3", keys, "tcp: 'db:80'", "sleep 7"), func(t *testing.T, w *world) {
			w.place.Inject(memrunner.Fault{Call: memrunner.Call{Method: "Wait"}, Effect: memrunner.Hang})
			result := w.run()
			expect(t, result, event.Error, "service db", "during validate")
			assert.Equal(t, outcome(t, result, "step:test").Status, event.StatusPassed)
		})
	}
}

func TestADeathDuringProvisioningEndsIt(t *testing.T) {
	simulate(t, `
provision:
	processes: {web: {run: "httpd -p $PORT & sleep 5; echo last words; exit 4"}}
	ready: {web: {tcp: web}}
	steps: {seed: {run: sleep 60, needs: [web]}}
validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Error, "process web exited with status 4 after it was started", "last words")
		assert.Check(t, is.Len(result.Failures, 1))
		assert.Check(t, is.Equal(outcome(t, result, "step:seed").Status, event.StatusCancelled))
		assert.Check(t, is.Equal(outcome(t, result, "step:test").Status, event.StatusSkipped))
	})
}

func TestARunnerThatIsLostIsNoFailedTest(t *testing.T) {
	simulate(t, oneService("sleep inf", "", "", "sleep 60"), func(t *testing.T, w *world) {
		time.AfterFunc(5*time.Second, func() { w.place.SetUnreachable(true) })
		result := w.run()
		expect(t, result, event.Error, "lost track of service db", "could not be removed")
		w.place.SetUnreachable(false)
		assert.NilError(t, w.down(result.SandboxID))
	})
}
