package coretest

import (
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
)

func TestAServiceIsReadyOnlyOnceItsPortsAreForwarded(t *testing.T) {
	const published = "ports: ['80', '81'], "
	for name, c := range map[string]struct {
		keys, probe       string
		forwarding, waits time.Duration
		warning           string
	}{
		"tcp":           {keys: published, probe: "tcp: 'db:80'", forwarding: 5 * time.Second, waits: 5 * time.Second},
		"command":       {keys: published, probe: "run: cat /up", forwarding: 5 * time.Second, waits: 5 * time.Second},
		"log":           {keys: published, probe: "log: up", forwarding: 5 * time.Second, waits: 5 * time.Second},
		"health":        {keys: published + "healthcheck: {test: 'true'}", forwarding: 5 * time.Second, waits: 5 * time.Second},
		"not published": {probe: "tcp: 'db:80'", forwarding: 5 * time.Second},
		"never": {
			keys: published, probe: "tcp: 'db:80'", forwarding: time.Hour, waits: 10 * time.Second,
			warning: "service db is ready, but its port 80 cannot be reached from the host after 10s: connection refused",
		},
	} {
		t.Run(name, func(t *testing.T) {
			profile := oneService("httpd -p 80 & sleep 0.1; touch /up; echo up; wait", c.keys, c.probe, "true")
			simulate(t, profile, func(t *testing.T, w *world) {
				w.place.Forwarding = c.forwarding
				result := w.run()
				expect(t, result, event.Passed)
				assert.Check(t, is.Equal(outcome(t, result, "ready:db").Duration.Truncate(time.Second), c.waits))
				assert.Check(t, is.Equal(strings.Join(result.Warnings, "\n"), c.warning))
			})
		})
	}
}
