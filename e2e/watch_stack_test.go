package e2e

import (
	"os"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// watchedStack has a service that reads its files once, at its start, and one that reads them when asked.
const watchedStack = `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    watch: {live: [site]}
    provision:
      ready: {app: {run: "test -e /tmp/up"}}
    validate:
      steps:
        state: {service: app, run: "cat /tmp/up", sources: [tests/app]}
        page: {service: site, run: "cat /page; ! grep -q bad /page", sources: [tests/site]}
-- compose.yaml --
services:
  app:
    build: .
    environment: [FLAVOUR=$FLAVOUR]
    volumes: [./config:/config:ro]
    command: [sh, -c, 'rm -f /tmp/up; echo $$(cat /baked /config) $$FLAVOUR > /tmp/next; mv /tmp/next /tmp/up; exec sleep 10000']
  site:
    image: busybox
    volumes: [./page:/page:ro]
    command: [sleep, "10000"]
-- Dockerfile --
FROM busybox
COPY out/baked /baked
-- .gitignore --
.env
out
-- .env --
FLAVOUR=f1
-- out/baked --
b1
-- config --
c1
-- page --
p1
`

func TestWatchKeepsAStackCurrent(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5 rootless", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, watchedStack)
		s := f.watch()
		assert.Equal(t, s.gives("passed").printed("state"), "b1 c1 f1")

		f.save("tests/app", "in the context, and not copied")
		s.redoes("passed", "state")
		f.save("page", "p2")
		assert.Equal(t, s.redoes("passed", "state page").printed("page"), "p2")
		f.save("config", "c2")
		s.redoes("passed", "start:app state page")
		f.save("out/baked", "b2\n")
		assert.Equal(t, s.redoes("passed", "build:app create:app start:app state page").printed("state"), "b2 c2 f1")
		f.save(".env", "FLAVOUR=f2")
		assert.Equal(t, s.redoes("passed", "create:app start:app state page").printed("state"), "b2 c2 f2")
		s.stop()
		f.assertClean()
	})
}

func TestWatchRecoversFromABrokenStack(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman4", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, watchedStack)
		f.revise("Dockerfile", "COPY out/baked", "COPY out/absent")
		s := f.watch()
		s.gives("error")
		f.revise("Dockerfile", "absent", "baked")
		id := s.gives("passed").SandboxID

		f.cli("kill", "cuebox-"+id+"-site-1")
		assert.Assert(t, cmp.Contains(s.gives("error").Failures[0].Message, "service site exited"))
		f.save("tests/site", "")
		s.redoes("passed", "create:site start:site state page")

		compose := f.read("compose.yaml")
		assert.NilError(t, os.Remove(f.abs("compose.yaml")))
		s.gives("error")
		f.save("compose.yaml", compose)
		assert.Equal(t, s.gives("passed").SandboxID, id)

		// The step hangs, is cancelled, and must be dead for the next one to pass.
		f.revise("cuebox.yaml", "cat /page;", "echo hanging; sleep 777;")
		s.await("hanging$")
		f.revise("cuebox.yaml", "echo hanging; sleep 777;", "if ps | grep 'sleep 77[7]'; then exit 1; fi;")
		s.redoes("passed", "page")

		s.signal(syscall.SIGKILL) // the fixture sees to it that nothing is left
	})
}

func TestWatchMountsAnewWhatWasReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "docker"), `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    workspace: {strategy: none}
    watch: {live: [site]}
    validate:
      steps: {look: {service: site, run: "cat /page; ls /dist"}}
-- compose.yaml --
services:
  site: {image: busybox, command: [sleep, "10000"], volumes: ["./page:/page:ro", "./dist:/dist:ro"]}
-- page --
p1
-- dist/old --
`)
	s := f.watch()
	assert.Equal(t, s.gives("passed").printed("look"), "p1 old")
	f.save("page", "p2\n")
	assert.Equal(t, s.redoes("passed", "start:site look").printed("look"), "p2 old")
	f.save("dist/new", "")
	assert.Equal(t, s.redoes("passed", "look").printed("look"), "p2 new old")
	assert.NilError(t, os.Rename(f.abs("dist"), f.path("away")))
	assert.Equal(t, s.redoes("passed", "create:site start:site look").printed("look"), "p2")
	s.stop()
}

func TestWatchSeedsOnlyEmptyVolumes(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    watch: {reset: []}
    provision:
      steps: {seed: {service: db, run: "echo seed >> /data/rows"}}
    validate:
      steps: {test: {service: db, run: "echo test >> /data/rows; cat /data/rows"}}
-- compose.yaml --
services:
  db: {image: busybox, command: [sleep, "10000"], volumes: ["data:/data"]}
  api: {image: busybox, command: [sleep, "20000"], depends_on: [db]}
  aside: {image: busybox, command: [sleep, "30000"]}
volumes: {data: {}}
`)
		s := f.watch()
		id := s.gives("passed").SandboxID
		f.revise("compose.yaml", "10000", "10001")
		assert.Equal(t, s.redoes("passed", "volume:data create:api create:db start:db start:api seed test").printed("test"), "seed test")

		f.revise("compose.yaml", "aside:", "#")
		assert.Equal(t, s.redoes("passed", "test").printed("test"), "seed test test")
		assert.Equal(t, f.cli("ps", "-aq", "--filter", "name="+id+"-aside"), "")

		f.revise("cuebox.yaml", "reset: []", "reset: [db]")
		assert.Equal(t, s.redoes("passed", "volume:data create:db start:db start:api seed test").printed("test"), "seed test")
		s.stop()
	})
}

// Like most, this migration tool skips what its database says has been applied.
func TestWatchAppliesAnEditedMigrationToEmptyData(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]string{"docker": "data", "rootless": "./data"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, name), `
-- cuebox.yaml --
profiles: {e2e: {extends: compose-e2e, validate: {steps: {test: {run: "true"}}}}}
-- compose.yaml --
services:
  db:
    image: busybox
    command: [sh, -c, "chown 999 /data; exec nc -ll -p 5 -e sh -c 'mkdir -m 700 /data/applied 2>&1'"]
    volumes: ["`+data+`:/data"]
    healthcheck: {test: "netstat -ltn | grep :5", interval: 1s, retries: 100}
  migrate:
    image: busybox
    command: [sh, -c, 'sleep 1 | nc db 5 | grep exists || sh /migration']
    volumes: ["./migration:/migration:ro"]
    depends_on: {db: {condition: service_healthy}}
  api: {image: busybox, command: [sleep, "10000"], depends_on: {migrate: {condition: service_completed_successfully}}}
volumes: {data: {}}
-- migration --
true
`)
			s := f.watch()
			s.gives("passed")
			f.save("migration", "false")
			assert.Assert(t, cmp.Contains(s.gives("error").Failures[0].Message, "service migrate exited with status 1"))
			f.save("migration", "true")
			s.gives("passed")
			s.stop()
		})
	}
}

func TestWatchHonoursDevelopRules(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, `
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate:
      steps: {look: {service: app, run: "cat /app/* /etc/app/* /hooked/*"}}
-- compose.yaml --
services:
  app:
    build: .
    command: [sleep, "10000"]
    develop:
      watch:
        - {action: sync, path: src, target: /app, ignore: ["*.md"]}
        - {action: sync+restart, path: etc, target: /etc/app, initial_sync: true}
        - {action: sync+exec, path: hook, target: /hooked/in, exec: {command: [cp, /hooked/in, /hooked/out]}, initial_sync: true}
        - {action: restart, path: flag}
        - {action: rebuild, path: deps}
-- Dockerfile --
FROM busybox
COPY src/*.txt /app/
-- src/a.txt --
a1
-- src/b.txt --
b1
-- etc/conf --
e1
-- hook --
h1
`)
		s := f.watch()
		assert.Equal(t, s.gives("passed").printed("look"), "a1 b1 e1 h1")
		for _, edit := range []struct{ file, text, redone, seen string }{
			{"src/a.txt", "a2", "look", "a2 b1 e1 h1"},
			{"src/notes.md", "ignored", "look", "a2 b1 e1 h1"},
			{"src/b.txt", "", "look", "a2 e1 h1"},
			{"hook", "h2", "look", "a2 e1 h2 h2"},
			{"etc/conf", "e2", "start:app look", "a2 e2 h2 h2"},
			{"flag", "set", "start:app look", "a2 e2 h2 h2"},
			{"deps", "new", "build:app create:app start:app look", "a2 e2 h2"},
		} {
			if edit.text == "" {
				assert.NilError(t, os.Remove(f.abs(edit.file)))
			} else {
				f.save(edit.file, edit.text+"\n")
			}
			assert.Equal(t, s.redoes("passed", edit.redone).printed("look"), edit.seen, edit.file)
		}
		s.stop()
	})
}
