package e2e

import (
	"bytes"
	"fmt"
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
	return processesWith("CUEBOX_WORKSPACE=" + stateHome + "/")
}

// processesWith returns those whose environment holds text.
func processesWith(text string) []int {
	var pids []int
	for _, path := range glob("/proc/[0-9]*/environ") {
		if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte(text)) {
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

// idlePodman is a far user's rootless Podman that has never run, and has no socket.
type idlePodman struct {
	home string
	// env configures it, for a login. It shares nothing with the testbed's engine of the same user.
	env []string
}

func newIdlePodman(t *testing.T) idlePodman {
	t.Helper()
	owner := engineNamed(t, "rootless")
	home, err := os.MkdirTemp("", "podman")
	assert.NilError(t, err)
	p := idlePodman{home, []string{
		"HOME=" + home, "XDG_RUNTIME_DIR=" + home, "XDG_DATA_HOME=" + home + "/data", "STORAGE_DRIVER=vfs",
		"CONTAINERS_CONF=" + home + "/containers.conf", "CONTAINERS_REGISTRIES_CONF=" + home + "/registries.conf", silentEngines()[0],
	}}
	t.Cleanup(func() {
		p.end(t, "")
		assert.Check(t, os.RemoveAll(home))
	})
	for name, text := range map[string]string{
		"containers.conf": "[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\nlock_type = 'file'\n",
		"registries.conf": "[[registry]]\ninsecure = true\nlocation = '" + testbed.Registry(t).Addr + "'\n",
	} {
		assert.NilError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o644))
	}
	assert.NilError(t, os.Chown(home, owner.UID, owner.GID))
	return p
}

// processes returns those of this Podman whose program's name begins with prefix.
func (p idlePodman) processes(prefix string) []int {
	return slices.DeleteFunc(processesWith("XDG_RUNTIME_DIR="+p.home+"\x00"), func(pid int) bool {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
		return !bytes.HasPrefix(name, []byte(prefix))
	})
}

func (p idlePodman) end(t *testing.T, prefix string) {
	t.Helper()
	killAll(t, func() []int { return p.processes(prefix) })
}

// killAll returns once list has no more processes to give.
func killAll(t *testing.T, list func() []int) {
	t.Helper()
	eventually(t, func() error {
		pids := list()
		for _, pid := range pids {
			kill(pid)
		}
		if len(pids) > 0 {
			return fmt.Errorf("these still run: %v", pids)
		}
		return nil
	})
}
