package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/fakewsl"
	"github.com/cuebox/cuebox/e2e/testbed/sshd"
)

// silentEngines makes a machine one on which no engine answers.
func silentEngines() []string {
	return []string{"DOCKER_HOST=unix:///nonexistent/docker.sock", "CONTAINER_HOST=unix:///nonexistent/podman.sock"}
}

// loginEnv returns the variables of a machine on which only engine answers.
func loginEnv(engine testbed.Engine) []string {
	silent := silentEngines()
	switch engine.Kind {
	case "docker":
		return append(engine.Env(), silent[1])
	case "podman":
		return append(engine.Env(), silent[0])
	}
	return silent
}

// newSSHHost starts a host whose login names engine, and whose user is not the user of any client.
func newSSHHost(t testing.TB, engine testbed.Engine) *sshd.Server {
	t.Helper()
	server := sshd.Start(t, sshd.Options{Env: loginEnv(engine)})
	t.Cleanup(func() { assertHostClean(t, server.StateHome) })
	return server
}

// newClient returns a user who has no engine of their own, and whose files the far user cannot read.
func newClient(t testing.TB, far testbed.Engine, archive string, env ...string) *fixture {
	t.Helper()
	far.Rootless = false
	f := newFixture(t, far, archive)
	assert.NilError(t, os.Chmod(f.scratch, 0o700))
	f.env = slices.Concat(f.env, silentEngines(), env)
	return f
}

func newSSHClient(t testing.TB, server *sshd.Server, far testbed.Engine, archive string) *fixture {
	t.Helper()
	return newClient(t, far, archive, append(server.Env(), "SANDBOXER_HOST="+server.Alias)...)
}

// newDistro installs a stand-in for WSL, built for goos, whose one distro reaches engine.
func newDistro(t testing.TB, goos string, engine testbed.Engine) *fakewsl.WSL {
	t.Helper()
	wsl := fakewsl.Install(t, goos)
	wsl.Set(t, fakewsl.Machine{Distros: []fakewsl.Distro{{Name: "Ubuntu", Version: 2}}, Env: loginEnv(engine)})
	t.Cleanup(func() { assertHostClean(t, filepath.Join(wsl.Home, ".local/state")) })
	return wsl
}

func newWSLClient(t testing.TB, wsl *fakewsl.WSL, far testbed.Engine, archive string) *fixture {
	t.Helper()
	f := newClient(t, far, archive, "RUNNER=wsl2")
	assert.NilError(t, os.Symlink(filepath.Join(wsl.Dir, "wsl.exe"), f.path("bin", "wsl.exe")))
	return f
}

// farSandboxes returns the sandboxes' folders under a far user's state folder.
func farSandboxes(stateHome string) []string {
	return glob(filepath.Join(stateHome, "cuebox/remote/*/sandboxes/*"))
}

// farProcesses returns those that a sandbox under a far user's state folder has started.
func farProcesses(stateHome string) []int {
	var pids []int
	for _, path := range glob("/proc/[0-9]*/environ") {
		if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte("CUEBOX_WORKSPACE="+stateHome+"/")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func assertHostClean(t testing.TB, stateHome string) {
	t.Helper()
	assert.Check(t, is.Len(farSandboxes(stateHome), 0))
	for _, pid := range farProcesses(stateHome) {
		t.Errorf("left on the host: process %d", pid)
		kill(pid)
	}
}

// lendSocket returns a socket through which uid reaches an engine while the test lasts, as a member of its group would.
func lendSocket(t *testing.T, socket string, uid int) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lent")
	assert.NilError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	lent := filepath.Join(dir, "api.sock")
	relay(t, lent, socket)
	assert.NilError(t, os.Chown(lent, uid, -1))
	assert.NilError(t, os.Chown(dir, uid, -1))
	return lent
}
