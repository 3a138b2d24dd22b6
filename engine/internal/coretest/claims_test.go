package coretest

import (
	"fmt"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/runners"
)

// claims holds provision sections that need something which only one sandbox can have.
var claims = map[string]string{
	"port":           `compose: {services: {db: {image: busybox, ports: ["8080:80"]}}}`,
	"name":           `compose: {services: {db: {image: busybox, container_name: fixed}}}`,
	"subnet":         `compose: {files: [subnet.yaml]}`,
	"process's port": `processes: {web: {run: httpd -p $PORT, port: 8080}}`,
}

func withEachClaim(t *testing.T, test func(*testing.T, *world)) {
	for name, claim := range claims {
		t.Run(name, func(t *testing.T) {
			simulate(t, fmt.Sprintf("provision: {%s}\nvalidate: {steps: {test: {run: sleep 60}}}", claim), func(t *testing.T, w *world) {
				w.write("subnet.yaml", "services: {db: {image: busybox}}\nnetworks: {default: {ipam: {config: [{subnet: 10.9.8.0/24}]}}}")
				test(t, w)
			})
		})
	}
}

func TestRunsTakeTurnsAtWhatOnlyOneCanHave(t *testing.T) {
	withEachClaim(t, func(t *testing.T, w *world) {
		p, first := w.plan(w.request), make(chan event.Result, 1)
		go func() { first <- w.runPlan(t.Context(), p) }()
		time.Sleep(time.Second)
		second := w.runPlan(t.Context(), p)
		expect(t, <-first, event.Passed)
		expect(t, second, event.Passed)
		assert.Check(t, second.Duration >= 119*time.Second, second.Duration)
		assert.Check(t, is.Contains(w.noticed(), "waiting for its turn"))
	})
}

func TestAKeptSandboxInTheWayIsNamed(t *testing.T) {
	withEachClaim(t, func(t *testing.T, w *world) {
		id := w.up()
		expect(t, w.run(), event.Error, "in use by the sandbox "+id, "cuebox down "+id)
		assert.NilError(t, w.down(id))
	})
}

func TestAnOrphanInTheWayIsRemoved(t *testing.T) {
	withEachClaim(t, func(t *testing.T, w *world) {
		w.orphan()
		expect(t, w.run(), event.Passed)
	})
}

func TestAnotherProgramsContainerInTheWayIsLeftAlone(t *testing.T) {
	simulate(t, "provision: {"+claims["name"]+"}\nvalidate: {steps: {test: {run: 'true'}}}", func(t *testing.T, w *world) {
		other, err := w.place.Runner().Open(t.Context(), runners.Connection{Containers: true}, runners.Identity{ID: "other"})
		assert.NilError(t, err)
		assert.NilError(t, other.Create(t.Context(), runners.Workload{Container: runners.Container{Name: "fixed", Image: "busybox"}}))
		expect(t, w.run(), event.Error, "the container fixed, which is not cuebox's")
		assert.DeepEqual(t, w.place.Left(), []string{"container fixed"})
		assert.NilError(t, other.Destroy(t.Context(), runners.Cleanup{}))
	})
}
