package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const lockedStack = `
-- cuebox.cue --
profiles: e2e: {
	extends: "compose-e2e"
	validate: steps: {
		first: {service: "pulled", fresh: true}
		second: {service: "built", fresh: true}
	}
}
-- compose.yaml --
services:
  pulled: {image: "@IMAGE@", pull_policy: always, network_mode: none}
  built: {build: {context: app, pull: true}, network_mode: none}
-- app/Dockerfile --
ARG BASE=@IMAGE@
FROM $BASE
RUN true
`

func TestALockedRunIgnoresATagThatMoved(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman5", func(t *testing.T, engine testbed.Engine) {
		image := testbed.Registry(t).Addr + "/lock-" + strings.ToLower(rand.Text()) + ":stable"
		f := newFixture(t, engine, strings.ReplaceAll(lockedStack, "@IMAGE@", image))
		local := "local-" + strings.ToLower(rand.Text()) + ":stable" // Podman files it under localhost/
		publisher := newFixture(t, engineNamed(t, "docker"), "")
		t.Cleanup(func() { f.exec(testbed.Tool(t, engine.Kind), "rmi", image, local).wait() })
		publish := func(version string) {
			publisher.write("Dockerfile", "FROM busybox\nLABEL of="+image+"\nCMD echo version-"+version+"\n")
			publisher.cli("build", "--quiet", "--tag", image, ".")
			publisher.cli("push", image)
			publisher.cli("rmi", image)
		}
		runs := func(version string, flags ...string) {
			t.Helper()
			output := f.run(0, append([]string{"run"}, flags...)...).stdout()
			assert.Equal(t, strings.Count(output, "│ version-"+version), 2, output)
		}

		publish("1")
		assert.Assert(t, cmp.Contains(f.run(2, "run", "--locked").stderr(), "there is no lock file"))
		assert.Assert(t, cmp.Contains(f.run(0, "lock").stdout(), "1 pinned, 0 unpinned"))
		first := f.read("cuebox.lock")

		publish("2")
		runs("1", "--locked")
		f.run(0, "lock")
		assert.Equal(t, f.read("cuebox.lock"), first)
		f.run(2, "lock", "--update", "nosuch")
		assert.Assert(t, cmp.Contains(f.run(0, "lock", "--update", strings.TrimSuffix(image, ":stable")).stdout(), "moved"))
		runs("2", "--locked")

		// An image that only this engine has makes the lock stale, until it is known to be unpinned.
		f.cli("tag", testbed.Busybox, local)
		f.write("app/Dockerfile", "FROM "+local+"\n")
		f.write("compose.yaml", strings.Replace(f.read("compose.yaml"), "pull: true", "pull: false", 1))
		assert.Assert(t, cmp.Contains(f.run(2, "run", "--locked").stderr(), "it has no entry for docker.io/library/"+local))
		assert.Assert(t, cmp.Contains(f.run(0, "lock").stdout(), "unpinned  docker.io/library/"+local))
		f.run(0, "run", "--locked", "--", "true")

		f.write("cuebox.lock", "<<<<<<< HEAD\n")
		assert.Assert(t, cmp.Contains(f.run(2, "run").stderr(), "cuebox.lock: it is damaged"))
	})
}
