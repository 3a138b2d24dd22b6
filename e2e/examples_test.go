package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// useCallersGo gives commands the caller's home, where Go finds its build cache and its toolchain.
func (f *fixture) useCallersGo() {
	f.env = append(f.env, "HOME="+os.Getenv("HOME"), "GOPROXY=off")
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "GO") && !strings.HasPrefix(variable, "GORACE=") {
			f.env = append(f.env, variable)
		}
	}
}

func TestHelloNeedsOnlyGo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	hello, err := filepath.Abs("examples/hello")
	assert.NilError(t, err)
	f.useCallersGo()
	run := f.run(0, "run", hello, "--json")
	assert.Equal(t, run.json("runs.0.runner"), "local")
	assert.Equal(t, run.json("runs.0.steps.name=test.exit_code"), "0")
	f.assertClean()
	assert.Equal(t, len(glob(filepath.Join(hello, "bin"))), 0, "the build wrote into the checkout")
}

func TestTheRecipesPass(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "node")
	f := newFixture(t, engineNamed(t, "docker"), "")
	assert.NilError(t, os.CopyFS(f.repo, os.DirFS("examples/recipes")))
	f.useCallersGo()
	run := f.run(0, "run", "./...", "--report", "out", "--json")
	assert.Equal(t, run.json("runs.#"), strconv.Itoa(len(glob(f.abs("*/cuebox.cue")))+len(glob(f.abs("monorepo/*/cuebox.cue")))))
	run.await(`"TestAMissingPageIsNotFound"`)
	run.await(`"the home page has a title"`)
	assert.Equal(t, len(glob(f.abs("out/artifacts/coverage-e2e/service-web/coverage/covcounters.*"))), 1)
}

// PostgreSQL passes pg_isready while it initialises on a server that no other container can reach.
func TestAClientThatConnectsOnceFindsPostgreSQLReady(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, `
-- compose.yaml --
services:
  db:
    image: postgres:16
    environment: {POSTGRES_HOST_AUTH_METHOD: trust}
    volumes: ["./init.sql:/docker-entrypoint-initdb.d/init.sql:ro"]
    healthcheck: {test: pg_isready -U postgres, interval: "${INTERVAL}", retries: 600}
  client:
    image: postgres:16
    command: [psql, -h, db, -U, postgres, -c, TABLE seeded]
    depends_on: {db: {condition: service_healthy}}
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate: {steps: {connect: {service: client, fresh: true}}}
-- init.sql --
SELECT pg_sleep(0.5);
CREATE TABLE seeded ();
`)
		// With the long interval only an early check can pass; with the short one the schedule itself hits the trap.
		for i := range repeats(t, "CUEBOX_TEST_POSTGRES_RUNS", 2) {
			f.env = append(f.env, "INTERVAL="+[]string{"1h", "300ms"}[i%2])
			f.run(0, "run")
		}
	})
}

// repeats returns the number in a variable, which asks for a longer test than usual.
func repeats(t *testing.T, variable string, usual int) int {
	t.Helper()
	if os.Getenv(variable) == "" {
		return usual
	}
	n, err := strconv.Atoi(os.Getenv(variable))
	assert.NilError(t, err, variable)
	return n
}
