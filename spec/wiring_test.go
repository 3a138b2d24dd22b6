package spec_test

import (
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/spec"
)

func TestProbeAddress(t *testing.T) {
	for probe, want := range map[spec.Probe]spec.ProbeAddress{
		{HTTP: "http://web/health"}:   {Host: "web", SchemePort: 80},
		{HTTP: "https://LocalHost:8"}: {Host: "LocalHost", Local: true, Port: 8, SchemePort: 443},
		{TCP: "[::1]:5432"}:           {Host: "::1", Local: true, Port: 5432},
		{TCP: "mock"}:                 {Host: "mock"},
	} {
		got, ok := probe.Address()
		assert.Check(t, ok && got == want, "%v: %v", probe, got)
	}
	for _, probe := range []spec.Probe{
		{}, {HTTP: "web:80"}, {HTTP: "tcp://web:80"}, {HTTP: "http://$HOST/"}, {TCP: "db:0"}, {TCP: "db:65536"}, {TCP: "db:1/x"},
	} {
		_, ok := probe.Address()
		assert.Check(t, !ok, probe)
	}
}

func TestAStepMayNeedWhateverIsStarted(t *testing.T) {
	root := repository(t, map[string]string{"cuebox.cue": `profiles: e2e: {
		provision: compose: {up: ["web"], services: {
			web: {image: "a", network_mode: "container:tunnel"}
			vpn: {image: "a", container_name: "tunnel"}
			tests: {image: "a", depends_on: ["db"]}
			db: image: "a"
			idle: image: "a"
		}}
		validate: steps: suite: {service: "tests", fresh: true, needs: ["db", "vpn"]}
	}`})
	profile, err := load(t, root, "", spec.Options{})
	assert.NilError(t, err)
	assert.DeepEqual(t, profile.ServiceUses(), map[string]spec.ServiceUse{
		"web":   {Cause: "named in up", Named: true},
		"vpn":   {Cause: "web depends on it", Named: true},
		"db":    {Cause: "tests depends on it", Named: true},
		"tests": {Fresh: true},
		"idle":  {},
	})
	_, err = load(t, root, "", spec.Options{Sets: []string{`validate.steps.suite.needs=["idle"]`}})
	assert.ErrorContains(t, err, `the service "idle" is not started`)
}

func TestAProfileMayNameAProgramsOwnRunner(t *testing.T) {
	root := repository(t, map[string]string{"cuebox.cue": `profiles: e2e: {runners: ["mine", "docker"], validate: steps: a: run: "a"}`})
	profile, err := load(t, root, "", spec.Options{Runners: []string{"docker", "mine"}})
	assert.NilError(t, err)
	assert.DeepEqual(t, profile.Runners, []string{"mine", "docker"})

	const unknown = `cuebox.cue:1:27: profiles.e2e.runners[0]: unknown value "mine"`
	_, err = load(t, root, "", spec.Options{})
	assert.Check(t, cmp.ErrorContains(err, unknown))
	_, err = load(t, root, "", spec.Options{Runners: []string{"miner"}})
	assert.Check(t, cmp.ErrorContains(err, unknown))
	assert.Check(t, cmp.ErrorContains(err, "miner"))
}
