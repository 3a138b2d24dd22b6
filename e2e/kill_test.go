package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// everyKind has one of each thing that a sandbox can leave behind.
const everyKind = `
-- cuebox.yaml --
profiles:
  e2e:
    provision:
      compose:
        services:
          built: {build: app, command: httpd -f -p 80, ports: ["80"], volumes: ["data:/data", /anonymous]}
          idle: {image: busybox, command: sleep 600, volumes: [".:/repo", /anonymous]}
        files: [compose.yaml]
      processes: {daemon: {run: "setsid sleep 600 & wait"}}
      ready: {built: {tcp: "built:80"}}
    validate:
      steps:
        inside: {service: idle, run: "mkdir /repo/theirs; touch /repo/theirs/file; chown -R 4321 /repo/theirs"}
        once: {image: busybox, run: "true"}
-- compose.yaml --
services:
  idle: {image: busybox}
volumes: {data: {}}
-- app/Dockerfile --
FROM busybox
COPY Dockerfile /
`

// ending is a way to end a run from outside.
type ending struct {
	name string
	end  func(*fixture, *process)
}

func endings() []ending {
	orderly := func(signal syscall.Signal) ending {
		return ending{signal.String(), func(f *fixture, run *process) {
			_ = run.cmd.Process.Signal(signal)
			if status := run.wait(); status != 128+int(signal) && status != 0 {
				f.t.Fatalf("exit status %d:\n%s", status, run.output())
			}
		}}
	}
	return []ending{
		{"SIGKILL", func(f *fixture, run *process) {
			_ = run.cmd.Process.Kill()
			f.awaitKeeper()
		}},
		orderly(syscall.SIGINT),
		{"SIGKILL of the whole tree", func(f *fixture, _ *process) {
			f.killCuebox()
			f.run(0, "gc")
		}},
		orderly(syscall.SIGTERM),
		{"two interrupts", func(f *fixture, run *process) {
			_ = run.cmd.Process.Signal(os.Interrupt)
			time.Sleep(20 * time.Millisecond) // or the system merges them
			_ = run.cmd.Process.Signal(os.Interrupt)
			run.wait()
			f.awaitKeeper()
		}},
		orderly(syscall.SIGHUP),
	}
}

// TestKillsAtRandomMoments ends runs in every way, at seeded moments within the time that a whole run takes.
func TestKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	kills, seed := repeats(t, "CUEBOX_TEST_KILLS", 12), repeats(t, "CUEBOX_TEST_SEED", 1)
	for i, name := range []string{"docker", "podman4", "podman5", "rootless"} {
		onEngines(t, name, func(t *testing.T, engine testbed.Engine) {
			f := newFixture(t, engine, everyKind)
			random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
			f.killAtRandom(random, i*kills/4, (i+1)*kills/4, func() {}, func() {}, "run")
		})
	}
}

// seededSuite has data to save, and files to deal out.
const seededSuite = `
-- cuebox.yaml --
profiles:
  e2e:
    provision:
      compose:
        services: {db: {image: busybox, command: sleep 600, init: true, volumes: [/data, ".:/repo:ro"]}}
      steps: {load: {service: db, run: "cp /repo/rows /data/; touch /data/whole"}}
      seeded: {services: [db], by: [load], sources: [rows]}
    validate:
      steps:
        suite: {service: db, dir: /repo, run: 'cmp rows /data/rows; ls /data/whole "$@"', tests: {files: ["tests/*"]}}
-- rows --
-- tests/a --
-- tests/b --
`

// Each run that is killed has new rows to seed. The run after it would fail on anything that it left half done.
func TestKillsWhileSeedingSplittingAndReusing(t *testing.T) {
	t.Parallel()
	kills, seed := repeats(t, "CUEBOX_TEST_KILLS", 12)/4, repeats(t, "CUEBOX_TEST_SEED", 1)
	for i, way := range []struct{ engine, flag string }{{"podman5", "--reseed"}, {"docker", "--split=2"}, {"docker28", "--reuse"}} {
		t.Run(way.flag, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, way.engine), seededSuite)
			random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
			edit := func() { f.write("rows", fmt.Sprint(random.Int())) }
			f.killAtRandom(random, 0, kills, edit, func() {
				if way.flag == "--reuse" {
					f.run(0, "run", "--reuse")
					f.run(0, "down")
				}
				f.assertClean()
				f.run(0, "run")
			}, "run", way.flag)
		})
	}
}

// killAtRandom ends runs in the ways from first to last, each at a moment within the time that a whole run takes.
// Nothing may be left once after has been called.
func (f *fixture) killAtRandom(random *rand.Rand, first, last int, before, after func(), args ...string) {
	began := time.Now()
	f.run(0, args...)
	whole := time.Since(began)
	for n := first; n < last && !f.t.Failed(); n++ {
		way, moment := endings()[n%len(endings())], time.Duration(random.Float64()*float64(whole))
		f.t.Logf("kill %d: %s after %s of %s", n, way.name, moment, whole)
		before()
		run := f.start(args...)
		select {
		case <-run.done:
		case <-time.After(moment):
		}
		way.end(f, run)
		after()
		if f.assertClean(); f.t.Failed() {
			f.t.Log(run.output())
		}
	}
}

// awaitKeeper waits until no cuebox of the fixture runs.
func (f *fixture) awaitKeeper() {
	f.t.Helper()
	eventually(f.t, func() error {
		if pids := f.cueboxes(); len(pids) > 0 {
			return fmt.Errorf("cuebox still runs as %v", pids)
		}
		return nil
	})
}

// killCuebox kills cuebox and its keeper so that neither sees the other die.
func (f *fixture) killCuebox() {
	f.t.Helper()
	eventually(f.t, func() error {
		pids := f.cueboxes()
		for _, keeper := range []bool{true, false} {
			for _, pid := range pids {
				if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(command), "\x00keeper\x00") == keeper {
					kill(pid)
				}
			}
		}
		if len(pids) > 0 {
			return fmt.Errorf("cuebox still runs as %v", pids)
		}
		return nil
	})
}

func (f *fixture) cueboxes() []int {
	var pids []int
	for _, pid := range f.processes() {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); strings.Contains(string(name), "cuebox") || string(name) == "setpriv\n" {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestTheKeeperRemovesAStackThatWasBeingCreated(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, `
-- compose.yaml --
services:
  many: {image: busybox, command: sleep 600, volumes: ["data:/data", /anonymous], deploy: {replicas: 30}}
volumes: {data: {}}
`)
		run := f.start("run", "--", "sleep", "600")
		eventually(t, func() error {
			if calls := glob(f.path("state", "sandboxes", "*", "scratch", "pending", "*many*")); len(calls) == 0 && !strings.Contains(run.output(), "validate") {
				return fmt.Errorf("no container is being created:\n%s", run.output())
			}
			return nil
		})
		run.signal(os.Kill)
		f.awaitKeeper()
		f.assertClean()
	})
}

func TestTheNextRunRemovesOnlyItsOwnOrphans(t *testing.T) {
	t.Parallel()
	const repo = `
-- compose.yaml --
services:
  idle: {image: busybox, command: sleep 600, volumes: ["theirs:/data"], networks: [theirs]}
volumes: {theirs: {external: true, name: "${NAME}"}}
networks: {theirs: {external: true, name: "${NAME}"}}
`
	engine := engineNamed(t, "any")
	f, neighbour := newFixture(t, engine, repo), newFixture(t, engine, repo)
	name := fmt.Sprint("external-", rand.Int())
	for _, kind := range []string{"volume", "network"} {
		f.cli(kind, "create", name)
		t.Cleanup(func() { f.cli(kind, "rm", name) }) // which fails if it is gone
	}
	f.env, neighbour.env = append(f.env, "NAME="+name), append(neighbour.env, "NAME="+name)
	hold := []string{"run", "--", "sh", "-c", `echo "in $CUEBOX_SANDBOX_ID"; until [ -e done ]; do sleep 0.1; done`}
	doomed, live := f.start(hold...), neighbour.start(hold...)
	orphan, other := doomed.await(`in (\w{12})$`)[1], live.await(`in (\w{12})$`)[1]

	f.killCuebox()
	assert.Equal(t, f.run(0, "gc", "--dry-run", "--json").json("orphaned.0.sandbox_id"), orphan)
	assert.NilError(t, os.Remove(f.abs("compose.yaml")))
	f.write("cuebox.yaml", `profiles: {e2e: {validate: {steps: {test: {run: "true"}}}}}`)
	f.run(0, "run").await("removed sandbox " + orphan)
	f.assertClean()

	neighbour.run(0, "exec", other, "--", "touch", "done")
	live.exits(0)
}
