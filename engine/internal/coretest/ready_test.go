package coretest

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/runners"
)

// oneService is a profile whose service db runs script, with further Compose keys and a probe, and whose one step runs test.
func oneService(script, keys, probe, test string) string {
	if probe != "" {
		probe = "ready: {db: {" + probe + "}}"
	}
	return fmt.Sprintf(`
provision:
	compose: {services: {db: {image: busybox, command: [sh, -c, %q], %s}}}
	%s
validate: {steps: {test: {run: %q}}}`, script, keys, probe, test)
}

func TestAServiceIsReadyWhenItsProbePassesAndNoSooner(t *testing.T) {
	const serve = "sleep 20; echo ok > /up; httpd -p 80 -h /"
	for name, c := range map[string]struct {
		script, keys, probe string
		blind               bool
	}{
		"http":                    {script: "httpd -p 80 -h / & sleep 20; echo ok > /up; wait", probe: "http: 'http://db:80/up'"},
		"tcp":                     {script: serve, probe: "tcp: 'db:80'"},
		"tcp behind a proxy":      {script: serve, keys: "ports: ['80']", probe: "tcp: 'db:80'", blind: true},
		"log":                     {script: "echo starting; sleep 20; echo listening >&2; sleep inf", probe: "log: '^listening$'"},
		"command":                 {script: serve, probe: "run: cat /up"},
		"job":                     {script: "sleep 20", probe: "exit: 0"},
		"job that prints a line":  {script: "sleep 20; echo done", probe: "log: done"},
		"health before it is due": {script: serve, keys: "healthcheck: {test: cat /up, interval: 5m}"},
		"health on schedule":      {script: "sleep 19; touch /up; sleep inf", keys: "healthcheck: {test: cat /up, interval: 10s}"},
		"health in a start period": {
			script: "sleep 20; touch /up; sleep inf", keys: "healthcheck: {test: cat /up, interval: 1s, retries: 1, start_period: 1m}",
		},
		"health, then a probe": {script: serve, keys: "healthcheck: {test: 'true', interval: 1s}", probe: "tcp: 'db:80'"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneService(c.script, c.keys, c.probe, "true"), func(t *testing.T, w *world) {
				w.place.Blind = c.blind
				result := w.run()
				expect(t, result, event.Passed)
				waited := outcome(t, result, "step:test").Started.Sub(result.Started)
				assert.Check(t, waited >= 20*time.Second && waited < 22*time.Second, "the step began after %s", waited)
			})
		})
	}
}

func TestAServiceThatIsNeverReadySaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		script, keys, probe string
		blind               bool
		after               time.Duration
		want                []string
	}{
		"http": {
			script: "httpd -p 80", probe: "http: 'http://db:80/up', timeout: 5s", after: 5 * time.Second,
			want: []string{"service db was not ready within 5s (provision.ready.db.timeout)", "404 Not Found"},
		},
		"tcp": {script: "sleep inf", probe: "tcp: 'db:80'", after: 3 * time.Minute, want: []string{"nothing listens on port 80"}},
		"tcp on loopback": {
			script: "httpd -p 127.0.0.1:80", probe: "tcp: 'db:80', timeout: 5s", after: 5 * time.Second, want: []string{"except on loopback"},
		},
		"tcp behind a proxy": {
			script: "sleep inf", keys: "ports: ['80']", probe: "tcp: 'db:80', timeout: 5s", blind: true, after: 5 * time.Second,
			want: []string{"nothing listens on port 80 behind it"},
		},
		"log": {
			script: "echo other; sleep inf", probe: "log: listening, timeout: 5s", after: 5 * time.Second,
			want: []string{"no line of output matched listening", "other"},
		},
		"command": {script: "sleep inf", probe: "run: exit 7, timeout: 5s", after: 5 * time.Second, want: []string{"exit 7: exit status 7"}},
		"exit before a probe": {
			script: "sleep 2; echo bad config; exit 0", probe: "tcp: 'db:80'", after: 2 * time.Second,
			want: []string{"service db exited with status 0 before it was ready", "bad config"},
		},
		"exit before a line": {script: "sleep 2; exit 3", probe: "log: up", after: 2 * time.Second, want: []string{"status 3 before it was ready"}},
		"job":                {script: "sleep 2; exit 3", probe: "exit: 0", after: 2 * time.Second, want: []string{"status 3 and so did not complete"}},
		"unhealthy": {
			script: "sleep inf", keys: "healthcheck: {test: cat /up, interval: 4s, retries: 2}", after: 8 * time.Second,
			want: []string{"its health check failed 2 times in a row", "cat /up: exit status 1"},
		},
		"hung health check": {
			script: "sleep inf", keys: "healthcheck: {test: sleep inf, interval: 4s, timeout: 2s, retries: 1}", after: 6 * time.Second,
			want: []string{"took longer than its timeout of 2s"},
		},
		"crash loop": {
			script: "sleep 2; exit 1", keys: "restart: always", probe: "tcp: 'db:80', timeout: 5s", after: 5 * time.Second,
			want: []string{"restarts so far: 2"},
		},
		"restarts spent": {
			script: "sleep 2; exit 1", keys: "restart: 'on-failure:2'", probe: "tcp: 'db:80'", after: 6 * time.Second,
			want: []string{"status 1 before it was ready"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneService(c.script, c.keys, c.probe, "true"), func(t *testing.T, w *world) {
				w.place.Blind = c.blind
				result := w.run()
				expect(t, result, event.Error, c.want...)
				assert.Check(t, is.Equal(result.Duration.Truncate(time.Second), c.after))
				assert.Check(t, is.Equal(outcome(t, result, "step:test").Status, event.StatusSkipped))
			})
		})
	}
}

// PostgreSQL initialises on a server that only its own container reaches, and its usual health check passes against that.
func TestATemporaryServerIsNotTakenForTheRealOne(t *testing.T) {
	simulate(t, `
provision: {compose: {services: {db: {image: postgres}}}}
validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		health := &runners.Health{Test: []string{"CMD", "true"}, Interval: time.Second}
		w.place.AddImage("postgres", runners.Image{Exposed: []string{"5432/tcp"}, Health: health}, "postgres")
		w.place.Define("postgres", func(p *memrunner.Process) int {
			stop := p.Listen("/run/socket", func(net.Conn) {})
			p.Sleep(8 * time.Second)
			stop()
			return p.Run("httpd", "-p", "5432")
		})
		result := w.run()
		expect(t, result, event.Passed)
		assert.Equal(t, outcome(t, result, "ready:db").Duration.Truncate(time.Second), 8*time.Second)
	})
}

func TestAServiceThatIsNotRequiredMayFail(t *testing.T) {
	simulate(t, `
provision:
	compose:
		services:
			cache: {image: busybox, healthcheck: {test: "false", interval: 1s, retries: 1}}
			app: {image: busybox, depends_on: {cache: {condition: service_healthy, required: false}}}
validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		result := w.run()
		expect(t, result, event.Passed)
		assert.Check(t, is.Contains(strings.Join(result.Warnings, "\n"), "going on, as it is not required"))
	})
}

func TestWaitingForAHealthCheckThatIsNotThereFailsAtOnce(t *testing.T) {
	simulate(t, `
provision: {compose: {services: {db: {image: busybox}, app: {image: busybox, depends_on: {db: {condition: service_healthy}}}}}}
validate: {steps: {test: {run: "true"}}}`, func(t *testing.T, w *world) {
		expect(t, w.run(), event.Error, "service db has no health check")
	})
}

func TestAProcessIsReadyOnThePortThatItWasGiven(t *testing.T) {
	for _, probe := range []string{"tcp: web", "http: 'http://web/page'", "log: serving", "run: cat served"} {
		t.Run(probe, func(t *testing.T) {
			simulate(t, `
provision:
	processes: {web: {run: "sleep 20; touch served; echo serving $PORT; httpd -p $PORT"}}
	ready: {web: {`+probe+`}}
validate: {steps: {test: {run: echo $CUEBOX_ADDR_WEB}}}`, func(t *testing.T, w *world) {
				w.write("page", "hello")
				result := w.run()
				expect(t, result, event.Passed)
				assert.Check(t, is.Equal(outcome(t, result, "ready:web").Duration.Truncate(time.Second), 20*time.Second))
				assert.Check(t, is.Equal(w.read(result.Services[0].Log), strings.Replace(w.output("step:test"), "127.0.0.1:", "serving ", 1)))
			})
		})
	}
}
