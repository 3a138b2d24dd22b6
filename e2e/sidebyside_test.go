package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// twins writes two checkouts that agree in their folder's name, container name, volume,
// image tag and host port, and returns the last two. Their test passes only against its own stack.
func twins(f *fixture) (name, port string) {
	testbed.Tool(f.t, "curl")
	name, port = fmt.Sprint("twin-", rand.Int()), freePort(f.t)
	for _, checkout := range []string{"a", "b"} {
		dir := filepath.Join(checkout, "shop")
		f.write(filepath.Join(dir, "origin"), checkout)
		f.write(filepath.Join(dir, "Dockerfile"), "FROM busybox\nCOPY origin /origin\n")
		f.write(filepath.Join(dir, "compose.yaml"), fmt.Sprintf(`
services:
  web:
    build: .
    image: %[1]s:latest
    container_name: %[1]s
    command: sh -c 'cat /origin >>/data/index.html; exec httpd -f -p 80 -h /data'
    ports: ["%[2]s:80"]
    volumes: ["data:/data"]
volumes: {data: {name: %[1]s}}
`, name, port))
		f.write(filepath.Join(dir, "cuebox.yaml"), `
profiles:
  e2e:
    extends: compose-e2e
    pass_env: [SCRATCH, MEET]
    provision: {ready: {web: {http: "http://web:80/"}}}
    validate:
      steps:
        sign: {service: web, run: 'printf %s "$CUEBOX_SANDBOX_ID" >>/data/index.html'}
        meet: {run: 'touch $SCRATCH/at-$CUEBOX_SANDBOX_ID; until [ $(ls $SCRATCH/at-* | wc -l) -ge $MEET ]; do sleep 0.2; done'}
        own: {run: '[ "$(curl -fsS http://$CUEBOX_ADDR_WEB_80/)" = "$(cat origin)$CUEBOX_SANDBOX_ID" ]'}
`)
	}
	return name, port
}

func startTwins(f *fixture, count int, args ...string) []*process {
	runs := make([]*process, count)
	for i := range runs {
		runs[i] = f.start(append([]string{"run", []string{"a/shop", "b/shop"}[i%2]}, args...)...)
	}
	return runs
}

func TestEightRunsWithEphemeralPortsOverlap(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, "")
		twins(f)
		f.env = append(f.env, "MEET=8")
		for _, run := range startTwins(f, 8, "--set", "provision.compose.ports=ephemeral") {
			run.exits(0)
		}
	})
}

func TestEightRunsWithDeclaredPortsTakeTurns(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker rootless", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, "")
		twins(f)
		f.env = append(f.env, "MEET=2")
		first := startTwins(f, 1)[0]
		first.await("sign")
		others := startTwins(f, 7)
		for _, run := range others {
			run.await("waiting for its turn: another run has")
		}
		f.write(f.path("at-last"), "")
		for _, run := range append(others, first) {
			run.exits(0)
		}
	})
}

func TestWhatOthersHoldIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman4", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, "")
		name, port := twins(f)

		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		assert.NilError(t, err)
		defer listener.Close()
		f.run(3, "run", "a/shop").await("web needs port " + port + "/tcp, which is in use by another program")
		assert.NilError(t, listener.Close())

		f.cli("create", "--name", name, testbed.Busybox, "true")
		refused := f.start("run", "a/shop")
		refused.wait()
		f.cli("rm", name) // which fails if it is gone
		refused.exits(3).await("in use by the container " + name + ", which is not cuebox's")

		kept := strings.TrimSpace(f.run(0, "up", "a/shop").stdout())
		f.run(3, "run", "b/shop").await("Remove it with `cuebox down " + kept)
		assert.Equal(t, f.run(0, "exec", kept, "--service", "web", "--", "cat", "/data/index.html").stdout(), "a")
		f.run(0, "down", kept)
	})
}

func TestRunsWithOverlappingSubnetsTakeTurns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "any"), `
-- compose.yaml --
services:
  idle: {image: busybox, command: sleep 600}
networks: {default: {ipam: {config: [{subnet: "${SUBNET}"}]}}}
`)
	network := fmt.Sprintf("10.%d.%d.0", 100+rand.IntN(50), rand.IntN(256))
	f.env = append(f.env, "SUBNET="+network+"/24")
	first := f.start("run", "--", "sh", "-c", `echo holding; until [ -e "$0" ]; do sleep 0.1; done`, f.path("done"))
	first.await("holding$")
	f.env = append(f.env, "SUBNET="+network+"/25")
	second := f.start("run", "--", "true")
	second.await("waiting for its turn: another run has subnet")
	f.write(f.path("done"), "")
	first.exits(0)
	second.exits(0)
}

func TestTwoUsersTakeTurnsForAPort(t *testing.T) {
	t.Parallel()
	repo := fmt.Sprintf(`
-- cuebox.yaml --
profiles:
  e2e:
    pass_env: [SCRATCH]
    provision: {processes: {server: {run: sleep 600, port: %s}}}
    validate: {steps: {test: {run: "echo holding; until [ -e $SCRATCH/done ]; do sleep 0.1; done"}}}
`, freePort(t))
	one, other := newFixture(t, noEngine, repo), newFixture(t, engineNamed(t, "rootless"), repo)
	other.write(other.path("done"), "")
	first := one.start("run")
	first.await("holding$")
	second := other.start("run")
	second.await("waiting for its turn: another run has port")
	one.write(one.path("done"), "")
	first.exits(0)
	second.exits(0)
}

func TestCommandsOnOneSandboxAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, `
-- cuebox.yaml --
profiles:
  e2e:
    pass_env: [SCRATCH]
    validate: {steps: {test: {run: "true"}}}
    teardown: {steps: {tidy: {run: "echo once >>$SCRATCH/tidied"}}}
`)
	id := strings.TrimSpace(f.run(0, "up").stdout())
	expiry := func() time.Time {
		at, err := time.Parse(time.RFC3339, f.run(0, "show", id, "--json").json("expires_at"))
		assert.NilError(t, err)
		return at
	}
	atOnce := func(commands ...[]string) {
		var started []*process
		for _, args := range slices.Repeat(commands, 4) {
			started = append(started, f.start(args...))
		}
		for _, p := range started {
			assert.Equal(t, p.exits(0).stderr(), "")
		}
	}
	before := expiry()
	atOnce([]string{"extend", id, "1h"}, []string{"ls"}, []string{"gc"})
	assert.Equal(t, expiry().Sub(before), 4*time.Hour)
	atOnce([]string{"down", id}, []string{"gc"})
	assert.Equal(t, f.read(f.path("tidied")), "once\n")
	f.assertClean()
}
