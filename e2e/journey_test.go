package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// A newcomer has a Compose file and nothing else. In each stack the service app
// mounts /answer, and the service tests passes if it holds 42.
func TestANewcomersJourney(t *testing.T) {
	t.Parallel()
	for stack, engine := range map[string]string{"web-and-database": "docker", "queue-and-workers": "rootless", "test-container": "podman5"} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			compose, err := os.ReadFile(filepath.Join("testdata", "journeys", stack+".yaml"))
			assert.NilError(t, err)
			onEngines(t, engine, func(t *testing.T, engine testbed.Engine) {
				f := newFixture(t, engine, "-- answer --\n42\n-- compose.yaml --\n"+string(compose))
				f.run(0, "init")
				f.run(0, "run")

				f.write("answer", "41\n")
				failed := f.run(1, "run", "--keep", "--report", f.path("report")).stdout()
				assert.Assert(t, cmp.Contains(failed, "got 41"))
				assert.Assert(t, cmp.Contains(f.read(f.path("report", "junit.xml")), "<failure"))
				id := regexp.MustCompile(`cuebox down (\w+)`).FindStringSubmatch(failed)[1]
				assert.Equal(t, f.run(0, "exec", id, "--service", "app", "--", "cat", "/answer").stdout(), "41\n")
				f.run(0, "down", id)

				watch := f.watch()
				watch.gives("failed")
				f.save("answer", "42\n")
				watch.gives("passed")
				watch.stop()
			})
		})
	}
}
