package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// noEngine stands for a machine on which no container engine answers.
var noEngine testbed.Engine

// fixture is one user with one repository, one state folder and at most one
// engine. When the test ends it checks that nothing of their sandboxes is left.
type fixture struct {
	t      testing.TB
	engine testbed.Engine
	// scratch holds the user's home, state and temporary folders.
	scratch string
	// repo is where commands run.
	repo string
	// env is the whole environment of commands; a later entry wins.
	env     []string
	volumes *volumeWatch
}

// newFixture returns a fixture whose repository holds the files of a txtar archive.
func newFixture(t testing.TB, engine testbed.Engine, archive string) *fixture {
	t.Helper()
	if runtime.GOOS != "linux" {
		testbed.Missing(t, "the end-to-end tests need Linux")
	}
	scratch, err := os.MkdirTemp("", "cuebox-e2e") // the rootless engine cannot reach t.TempDir
	assert.NilError(t, err)
	t.Cleanup(func() { os.RemoveAll(scratch) })
	assert.NilError(t, os.Chmod(scratch, 0o755))

	f := &fixture{t: t, engine: engine, scratch: scratch, repo: filepath.Join(scratch, "repo")}
	for _, dir := range []string{"repo", "home", "tmp", "bin"} {
		assert.NilError(t, os.Mkdir(f.path(dir), 0o755))
	}
	f.write(f.path("home", ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[safe]\ndirectory = *\n")
	for _, file := range txtar.Parse([]byte(archive)).Files {
		f.write(file.Name, string(file.Data))
	}
	f.env = f.environment()
	// The race detector is slow, and sees the same code on the other Docker and Podman.
	if slices.Contains([]string{"docker28", "podman4", "rootless"}, engine.Name) {
		f.install(plainBinary)
	} else {
		f.install(binary)
	}
	if engine.Name == "kubernetes" {
		f.useCluster()
	}
	if engine.Rootless {
		for _, dir := range []string{".", "home", "tmp"} {
			assert.NilError(t, os.Chown(f.path(dir), engine.UID, engine.GID))
		}
	}
	if engine != noEngine {
		f.volumes = f.watchVolumes()
	}
	t.Cleanup(f.inspectRemains)
	return f
}

func (f *fixture) environment() []string {
	env := []string{
		"PATH=" + f.path("bin") + ":" + os.Getenv("PATH"),
		"HOME=" + f.path("home"),
		"TMPDIR=" + f.path("tmp"),
		"SCRATCH=" + f.scratch,
		"CUEBOX_STATE_DIR=" + f.path("state"),
		"GORACE=atexit_sleep_ms=0 log_path=" + f.path("race"),
		"DOCKER_HOST=unix://" + f.path("no-docker.sock"),
		"CONTAINER_HOST=unix://" + f.path("no-podman.sock"),
	}
	if f.engine == noEngine {
		return append(env, "RUNNER=local", "ENGINE=none")
	}
	return slices.Concat(env, f.engine.Env(), []string{"RUNNER=" + f.engine.Kind, "ENGINE=" + f.engine.Name})
}

// install puts a build of cuebox on PATH. For a rootless engine that is a script
// which hands the engine's owner what the test wrote as root, and becomes that user.
func (f *fixture) install(build func() (string, error)) {
	f.t.Helper()
	program, err := build()
	assert.NilError(f.t, err)
	name := f.path("bin", "cuebox")
	assert.NilError(f.t, os.RemoveAll(name))
	if !f.engine.Rootless || os.Getuid() == f.engine.UID {
		assert.NilError(f.t, os.Symlink(program, name))
		return
	}
	f.installAs(program, f.engine.UID, f.engine.GID)
}

// dropRoot makes cuebox run as a user who may use a rootful engine, as a member of the docker group may.
func (f *fixture) dropRoot() {
	f.t.Helper()
	if os.Getuid() != 0 {
		return
	}
	const nobody = 65534
	group := nobody
	if f.engine != noEngine {
		var err error
		group, err = strconv.Atoi(strings.TrimSpace(f.exec("stat", "-L", "-c", "%g", f.engine.Socket).exits(0).stdout()))
		assert.NilError(f.t, err)
	}
	program, err := os.Readlink(f.path("bin", "cuebox"))
	assert.NilError(f.t, err)
	assert.NilError(f.t, os.Remove(f.path("bin", "cuebox")))
	for _, dir := range []string{".", "home", "tmp"} {
		assert.NilError(f.t, os.Chown(f.path(dir), nobody, group))
	}
	f.installAs(program, nobody, group)
}

func (f *fixture) installAs(program string, uid, gid int) {
	f.t.Helper()
	name := f.path("bin", "cuebox")
	script := fmt.Sprintf(`#!/bin/sh
[ "$(id -u)" = 0 ] || exec '%[1]s' "$@"
chown -Rh --from=0 %[2]d:%[3]d "${WORK:-$SCRATCH/repo}" "$SCRATCH/home" 2>/dev/null
exec '%[4]s' --reuid %[2]d --regid %[3]d --clear-groups '%[1]s' "$@"
`, program, uid, gid, testbed.Tool(f.t, "setpriv"))
	// Another process writes it: one forked from here meanwhile would hold it open, and exec would fail.
	f.write(name+".txt", script)
	f.exec(testbed.Tool(f.t, "install"), name+".txt", name).exits(0)
}

// path returns a path in the scratch folder.
func (f *fixture) path(elem ...string) string {
	return filepath.Join(append([]string{f.scratch}, elem...)...)
}

func (f *fixture) abs(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.repo, name)
}

// write writes a file, by default in the repository.
func (f *fixture) write(name, content string) {
	f.t.Helper()
	assert.NilError(f.t, os.MkdirAll(filepath.Dir(f.abs(name)), 0o755))
	assert.NilError(f.t, os.WriteFile(f.abs(name), []byte(content), 0o644))
}

func (f *fixture) read(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(f.abs(name))
	assert.NilError(f.t, err)
	return string(content)
}

// run runs cuebox, checks its exit status and returns it finished.
func (f *fixture) run(status int, args ...string) *process {
	f.t.Helper()
	return f.start(args...).exits(status)
}

// start starts cuebox.
func (f *fixture) start(args ...string) *process {
	f.t.Helper()
	return f.exec("cuebox", args...)
}

// cli runs the engine's own command, which must succeed, and returns its trimmed output.
func (f *fixture) cli(args ...string) string {
	f.t.Helper()
	return strings.TrimSpace(f.exec(testbed.Tool(f.t, f.engine.Kind), args...).exits(0).stdout())
}

// needsEnforced ends the test unless this machine lets the user hold a host step to constraints, given as FIELD=VALUE.
func (f *fixture) needsEnforced(constraints ...string) {
	f.t.Helper()
	f.write(f.path("probe", "cuebox.yaml"), "profiles: {probe: {}}")
	args := []string{"plan", f.path("probe")}
	for _, constraint := range constraints {
		args = append(args, "--set", "constraints."+constraint)
	}
	plan := f.start(append(args, "--", "true")...)
	if plan.wait() != 0 && strings.Contains(plan.stderr(), "cannot enforce") {
		testbed.Missing(f.t, plan.stderr())
	}
	plan.exits(0)
}

// engineNamed returns one engine of the testbed. Where engines do not differ, "any" is the first.
func engineNamed(t testing.TB, name string) testbed.Engine {
	t.Helper()
	if name == "distant" {
		return testbed.Distant(t)
	}
	if name == "kubernetes" { // Docker builds its images.
		engine := engineNamed(t, "docker")
		engine.Name = name
		return engine
	}
	for _, engine := range testbed.Engines(t) {
		if name == engine.Name || name == "any" {
			return engine
		}
	}
	testbed.Missing(t, "CUEBOX_TEST_ENGINES lacks "+name)
	return noEngine
}

// onEngines runs test side by side on the named engines, which may be "all", "any" or "none".
func onEngines(t *testing.T, names string, test func(*testing.T, testbed.Engine)) {
	t.Helper()
	for name := range strings.FieldsSeq(strings.ReplaceAll(names, "all", "docker podman4 podman5 rootless")) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "none" {
				test(t, noEngine)
			} else {
				test(t, engineNamed(t, name))
			}
		})
	}
}

// freePort reserves a port until the test ends. It is below the ports that cuebox
// (from 20000) and the kernel hand out, so nobody gets it by chance.
func freePort(t testing.TB) string {
	t.Helper()
	var port string
	eventually(t, func() error {
		port = fmt.Sprint(16000 + rand.IntN(4000))
		// An abstract socket is a lock that all test processes share, and that leaves no file.
		lease, err := net.Listen("unix", "@cuebox-e2e-port-"+port)
		if err != nil {
			return err
		}
		t.Cleanup(func() { lease.Close() })
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return port
}
