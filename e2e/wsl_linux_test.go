package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed/fakewsl"
)

func TestWSLUnavailable(t *testing.T) {
	t.Parallel()
	wsl := newDistro(t, "linux", noEngine)
	f := newWSLClient(t, wsl, noEngine, "-- cuebox.yaml --\nprofiles: {e2e: {runners: [wsl2], validate: {steps: {pass: {run: 'true'}}}}}")
	unavailable := func(message string) {
		t.Helper()
		f.run(3, "doctor", "--runner", "wsl2").await(`(?s)^wsl2 +no +.*` + message)
		f.run(3, "run").await(`(?s)` + message)
	}
	distros := []fakewsl.Distro{{Name: "Legacy", Version: 1}, {Name: "Ubuntu", Version: 2}}
	for message, machine := range map[string]fakewsl.Machine{
		`turned off.*wsl --install`:               {Off: true},
		`no distro.*wsl --install Ubuntu`:         {Old: true},
		`WSL1 distro.*wsl --set-version Legacy 2`: {Distros: distros, Old: true},
	} {
		wsl.Set(t, machine)
		unavailable(message)
	}

	wsl.Set(t, fakewsl.Machine{Distros: distros, Env: silentEngines()})
	f.run(3, "run", "--set", "wsl2.distro=Debian").await(`(?s)no distro Debian.*Legacy, Ubuntu`)
	f.run(3, "run", "--set", "wsl2.distro=Ubuntu", "--set", "wsl2.user=nemo").await(`(?s)no user nemo.*wsl2.user`)
	f.run(3, "run", "--set", "wsl2.distro=Ubuntu", "--set", "validate.steps.pass.image=busybox").await(`(?s)no container engine.*install Podman or Docker`)
	f.run(0, "run", "--set", `runners=["wsl2","local"]`, "--json").await(`"runner": ?"local"`)
	f.run(0, "plan", "--set", "wsl2.distro=Ubuntu").await(`not a security\s+boundary`)

	assert.NilError(t, os.Remove(f.path("bin", "wsl.exe")))
	unavailable(`only on Windows.*local`)
}

func TestWSLHungService(t *testing.T) {
	wsl := newDistro(t, "linux", noEngine)
	wsl.Set(t, fakewsl.Machine{Hung: true})
	f := newWSLClient(t, wsl, noEngine, fmt.Sprintf(endless, ""))
	waiting := []*process{f.start("doctor", "--runner", "wsl2"), f.start("run", "--runner", "wsl2")}
	t.Parallel() // only now, so that they wait while the test is queued
	for _, p := range waiting {
		p.exits(3).await(`(?s)WSL does not answer.*wsl --shutdown`)
	}
}

func TestWSLLifetime(t *testing.T) {
	t.Parallel()
	wsl := newDistro(t, "linux", noEngine)
	f := newWSLClient(t, wsl, noEngine, fmt.Sprintf(endless, ""))
	run := f.start("run", "--runner", "wsl2")
	run.await(`testing$`)
	wsl.Shutdown()
	run.exits(3).await(`lost the connection to the WSL distro Ubuntu`)

	id := strings.TrimSpace(f.run(0, "up", "--runner", "wsl2", "--set", "provision.processes=null").stdout())
	assert.Check(t, wsl.Clients() > 0, "nothing keeps the distro running")
	f.run(0, "down", id)

	run = f.start("run", "--runner", "wsl2")
	run.await(`testing$`)
	run.signal(os.Kill)
}
