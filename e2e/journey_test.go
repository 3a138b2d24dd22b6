package e2e

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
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

// Podman is installed, and nothing of it runs: cuebox has to start its service.
func TestAJourneyOnRootlessPodmanWithNoSocket(t *testing.T) {
	t.Parallel()
	source := engineNamed(t, "rootless")
	if os.Getuid() != 0 {
		testbed.Missing(t, "giving rootless Podman a machine of its own needs root")
	}
	owner, err := user.LookupId(strconv.Itoa(source.UID))
	assert.NilError(t, err)
	isolate, err := filepath.Abs("testbed/lib/isolate.sh")
	assert.NilError(t, err)
	f := newFixture(t, noEngine, `
-- compose.yaml --
services:
  web: {image: busybox, pull_policy: never, command: httpd -f -p 80, ports: ["80"]}
-- journey.sh --
podman load --quiet --input "$SCRATCH/busybox.tar"
cuebox init
cuebox plan
test ! -e "$CUEBOX_STATE_DIR/podman/api.sock"
id=$(cuebox up)
cuebox doctor --runner podman
cuebox exec "$id" --service web -- sh -c 'echo "$((6*7)) inside"'
cuebox down "$id"
left=$(podman ps --all --quiet)
echo "containers: [$left]"
`)
	f.write(f.path("home", ".config", "containers", "storage.conf"), "[storage]\ndriver = 'vfs'\n")
	f.write(f.path("home", ".config", "containers", "containers.conf"), `
[containers]
default_ulimits = ["nofile=16384:16384", "nproc=8192:8192"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
`)
	f.exec(testbed.Tool(t, "podman"), "--url", "unix://"+source.Socket, "save", "--output", f.path("busybox.tar"), testbed.Busybox).exits(0)
	f.exec("chown", "-Rh", owner.Username+":", f.scratch).exits(0)
	f.env = slices.DeleteFunc(f.env, func(variable string) bool { return strings.HasPrefix(variable, "CONTAINER_HOST=") })

	// What Podman leaves running ends with the pid namespace.
	journey := f.exec(testbed.Tool(t, "unshare"), "--pid", "--mount-proc", "--kill-child", isolate, owner.Username, "sh", "-eu", "journey.sh").exits(0)
	assert.Check(t, cmp.Regexp(`podman +ok .*`+regexp.QuoteMeta(f.path("state", "podman", "api.sock"))+`; rootless`, journey.stdout()))
	assert.Check(t, cmp.Contains(journey.stdout(), "42 inside\ncontainers: []\n"))
}

func TestWatchingACommandWithNoFolderGiven(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "-- answer --\n42\n-- cuebox.cue --\nprofiles: e2e: extends: \"process-e2e\"\n")
	watch := f.watch("--", "grep", "42", "answer")
	watch.gives("passed")
	f.save("answer", "41\n")
	watch.gives("failed")
	watch.stop()
}
