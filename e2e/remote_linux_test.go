package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/sshd"
)

// TestRemoteScripts runs testdata/remote/far/NAME.txtar over SSH and in a distro,
// on the engines that its `# ssh:` and `# wsl:` lines name.
func TestRemoteScripts(t *testing.T) {
	t.Parallel()
	clients := map[string]func(*testing.T, testbed.Engine) *fixture{
		"ssh": func(t *testing.T, e testbed.Engine) *fixture {
			if e.Kind == "docker" {
				e.Socket = lendSocket(t, e.Socket, engineNamed(t, "rootless").UID)
			}
			return newSSHClient(t, newSSHHost(t, e), e, "")
		},
		"wsl": func(t *testing.T, e testbed.Engine) *fixture { return newWSLClient(t, newDistro(t, "linux", e), e, "") },
	}
	for _, file := range glob("testdata/remote/far/*.txtar") {
		archive, err := txtar.ParseFile(file)
		assert.NilError(t, err)
		for way, client := range clients {
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar")+"/"+way, func(t *testing.T) {
				t.Parallel()
				onEngines(t, header(archive, way, ""), func(t *testing.T, engine testbed.Engine) { runScript(t, client(t, engine), file) })
			})
		}
	}
}

// endless has a process and a step that never end, and a service if it is given one.
const endless = `-- cuebox.yaml --
profiles:
  e2e:
    provision:
      processes: {idle: {run: "sleep 600"}}
      %s
    validate: {steps: {wait: {run: "setsid sleep 600 & echo testing; sleep 600"}}}
`

const idleService = `compose: {services: {idle_service: {image: busybox, command: [sleep, "600"]}}}`

func TestSSHDroppedConnectionCleansUpByItself(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "rootless")
	for place, field := range map[string]string{"host": "dir=.", "service": "service=idle_service", "image": "image=busybox"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			server := newSSHHost(t, engine)
			run := newSSHClient(t, server, engine, fmt.Sprintf(endless, idleService)).start("run", "--json", "--set", "validate.steps.wait."+field)
			run.await(`testing$`)
			server.Drop()
			run.exits(3).await(`connection`)
			assert.Check(t, is.Equal(run.json("runs.0.cause"), "infrastructure"), run.stderr())
		})
	}
}

func TestSSHKeptSandboxOutlivesTheConnectionAndItsCopy(t *testing.T) {
	t.Parallel()
	server := newSSHHost(t, noEngine)
	f := newSSHClient(t, server, noEngine, `-- cuebox.yaml --
profiles: {e2e: {provision: {processes: {chatty: {run: "while echo tick; do echo >>ticks; sleep 0.05; done"}}}}}
`)
	id := strings.TrimSpace(f.run(0, "up").stdout())
	server.Drop()
	f.run(0, "exec", id, "--", "sh", "-c", `: >ticks; until [ "$(wc -l <ticks)" -gt 10 ]; do sleep 0.1; done`)

	f.run(0, "exec", id, "--", "sh", "-c", `mv "$PWD" ../lost`)
	f.run(3, "diff", id).await(`not found`)
	f.run(0, "down", id)
}

func TestSSHHostThatStaysAwayIsCleanedByGC(t *testing.T) {
	t.Parallel()
	server := newSSHHost(t, noEngine)
	f := newSSHClient(t, server, noEngine, fmt.Sprintf(endless, ""))
	run := f.start("run")
	run.await(`testing$`)
	server.SetReachable(false)
	run.exits(3).await(`could not be removed`)
	f.run(3, "doctor").await(`^login +no +cannot log in to testbed`)
	// The keeper would go on trying, and so leave nothing for gc to do.
	killAll(t, f.processes)

	server.SetReachable(true)
	assert.Check(t, len(farProcesses(server.StateHome)) > 0)
	id := f.sandboxes()[0]
	f.run(0, "doctor").await(`^leftovers +no +expired or orphaned: ` + id + `\n.*cuebox gc --host testbed`)
	newSSHClient(t, server, noEngine, "").run(0, "doctor").await(`of other clients.*` + id)
	f.run(0, "gc", "--host", "elsewhere")
	assert.Check(t, is.Len(farSandboxes(server.StateHome), 1))
	f.run(0, "gc", "--host", "testbed").await(`orphaned sandbox ` + id)
	f.run(0, "doctor").await(`^leftovers +ok +none$`)
}

func TestSSHHostWithContainersThatIsUnreachableIsNamedByDownAndGC(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "rootless")
	server := newSSHHost(t, engine)
	f := newSSHClient(t, server, engine, fmt.Sprintf(endless, idleService))
	id := strings.TrimSpace(f.run(0, "up", "--set", "constraints.ttl=1ms").stdout())
	server.SetReachable(false)
	for _, command := range [][]string{{"down", id}, {"gc"}} {
		output := f.run(3, command...).output()
		assert.Check(t, is.Regexp(id+` could not be removed: cannot log in to testbed`, output))
		assert.Check(t, is.Regexp(`ssh testbed 'podman .*rm -f`, output))
		assert.Check(t, !strings.Contains(output, "removed the"), output)
	}
	server.SetReachable(true)
	f.run(0, "gc").await(`removed the expired sandbox ` + id)
}

func TestSSHKeeperTriesUntilAHostWithContainersIsBack(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "rootless")
	server := newSSHHost(t, engine)
	run := newSSHClient(t, server, engine, fmt.Sprintf(endless, idleService)).start("run")
	run.await(`testing$`)
	server.SetReachable(false)
	run.signal(os.Kill)
	run.exits(137)
	// One try connects twice: for the engine, and for the processes alone.
	enough := server.Connections() + 4
	eventually(t, func() error {
		if server.Connections() < enough {
			return errors.New("the keeper has not tried again")
		}
		return nil
	})
	server.SetReachable(true) // and the fixture sees that nothing is left
}

func TestSSHKilledClientLeavesNothing(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "rootless")
	server := newSSHHost(t, engine)
	run := newSSHClient(t, server, engine, fmt.Sprintf(endless, idleService)).start("run")
	run.await(`testing$`)
	assert.Check(t, len(farProcesses(server.StateHome)) > 0)
	run.signal(os.Kill)
	run.exits(137)
}

func TestSSHClientsTakeTurnsAtADeclaredPort(t *testing.T) {
	t.Parallel()
	engine, port := engineNamed(t, "rootless"), freePort(t)
	server := newSSHHost(t, engine)
	client := func(name string) *fixture {
		return newSSHClient(t, server, engine, fmt.Sprintf(`-- compose.yaml --
services:
  web: {image: busybox, command: [httpd, -f, -h, /site], ports: ["%s:80"], volumes: ["./site:/site"]}
-- site/index.html --
served by %s
`, port, name))
	}
	fetch, release := "curl -fsS http://localhost:"+port, filepath.Join(server.StateHome, "release")
	first := client("first").start("run", "--shell", "sh", "--", fetch+"; until [ -e "+release+" ]; do sleep 0.1; done")
	first.await(`served by first$`)
	second := client("second").start("run", "--shell", "sh", "--", fetch)
	second.await(`waiting for its turn`)
	assert.NilError(t, os.WriteFile(release, nil, 0o644))
	first.exits(0)
	second.exits(0).await(`served by second$`)
}

// Each ssh is a session, and several round trips. They are what a host adds to a run's time.
func TestSSHChainTakesOneConnectionAndFewSessions(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "rootless")
	server := newSSHHost(t, engine)
	f := newSSHClient(t, server, engine, "")
	assert.NilError(t, os.CopyFS(f.repo, os.DirFS("examples/chain")))
	f.write(f.path("ssh.txt"), fmt.Sprintf("#!/bin/sh\necho >>%s\nexec %s \"$@\"\n", f.path("sessions"), testbed.Tool(t, "ssh")))
	f.exec("install", f.path("ssh.txt"), f.path("bin", "ssh")).exits(0)
	f.run(0, "run")
	assert.Check(t, is.Equal(server.Connections(), 1))
	sessions := len(f.read(f.path("sessions")))
	// It takes 7, and a few more where calls happen to overlap. One for each call would be over 30.
	assert.Check(t, sessions <= 15, "ssh was started %d times", sessions)
}

func BenchmarkChainOverSSH(b *testing.B) {
	engine := engineNamed(b, "rootless")
	measure := func(b *testing.B, f *fixture) {
		assert.NilError(b, os.CopyFS(f.repo, os.DirFS("examples/chain")))
		f.run(0, "run")
		for b.Loop() {
			f.run(0, "run")
		}
	}
	b.Run("local", func(b *testing.B) { measure(b, newFixture(b, engine, "")) })
	b.Run("ssh", func(b *testing.B) { measure(b, newSSHClient(b, newSSHHost(b, engine), engine, "")) })
}

func TestSSHLoginFromVariables(t *testing.T) {
	t.Parallel()
	server := newSSHHost(t, noEngine)
	f := newClient(t, noEngine, "-- cuebox.yaml --\nprofiles: {e2e: {host: testbed, validate: {steps: {who: {run: 'echo I am $(id -un)'}}}}}")
	var anonymous strings.Builder
	for line := range strings.Lines(f.read(server.Config)) {
		if !strings.HasPrefix(line, "User ") {
			anonymous.WriteString(strings.ReplaceAll(line, server.Key, "none"))
		}
	}
	f.write(f.path("ssh_config"), anonymous.String())
	f.env = append(f.env, "CUEBOX_SSH_CONFIG="+f.path("ssh_config"))
	f.run(3, "run").await(`SANDBOXER_SSH_KEY`)
	f.env = append(f.env, "SANDBOXER_SSH_USER="+server.User, "SANDBOXER_SSH_KEY="+server.Key)
	f.run(0, "run").await(`I am ` + server.User + `$`)
	f.run(3, "run", "--host=-V").await(`"-V" is not a host name`)
}

func TestSSHStartsPodmansServiceAsTheLoginConfiguresIt(t *testing.T) {
	t.Parallel()
	podman := newIdlePodman(t)
	server := sshd.Start(t, sshd.Options{Env: podman.env})
	t.Cleanup(func() { assertHostClean(t, server.StateHome) })
	f := newSSHClient(t, server, noEngine, fmt.Sprintf(`-- compose.yaml --
services:
  idle: {image: %s/busybox, command: [sleep, "600"], network_mode: none, volumes: ["./site:/site"]}
-- site/index.html --
sent from the client
`, testbed.Registry(t).Addr))
	f.run(0, "plan", "--", "true")
	assert.Check(t, is.Len(podman.processes("podman"), 0), "a plan starts nothing")

	id := strings.TrimSpace(f.run(0, "up").stdout())
	assert.Check(t, is.Len(glob(filepath.Join(server.StateHome, "cuebox/podman/service.log")), 1))
	assert.Check(t, is.Len(glob(filepath.Join(podman.home, "data/containers/storage")), 1))
	// A kept sandbox outlives the service, which ends when it is idle.
	podman.end(t, "podman")
	f.run(0, "exec", id, "--service", "idle", "--", "cat", "/site/index.html").await(`^sent from the client$`)
	f.run(0, "down", id)
}
