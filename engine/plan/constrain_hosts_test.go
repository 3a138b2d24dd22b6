package plan_test

import (
	"fmt"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

func planWithHosts(t *testing.T, profile string, adjust func(*plan.RunnerFacts)) (*plan.Plan, error) {
	runner, by := docker, runners.Mechanism{Means: "a gateway"}
	runner.Engine, runner.Confinement.Gateway = &runners.EngineInfo{Name: "docker", Gateway: by}, by
	if adjust != nil {
		adjust(&runner)
	}
	loaded := load(t, "-- cuebox.cue --\n"+`profiles: e2e: {constraints: {network: "services", allowed_hosts: ["a.test"]}, `+profile+"}")
	return plan.New(loaded, plan.Request{Runner: "docker"}, plan.Facts{Runners: []plan.RunnerFacts{runner}})
}

const stepInImage = `validate: steps: test: {image: "alpine", run: "true"}`

func TestAStepWithoutAStackGetsANetworkForItsGateway(t *testing.T) {
	planned, err := planWithHosts(t, stepInImage+`, provision: steps: fetch: {image: "alpine", run: "true"}`, nil)
	assert.NilError(t, err)
	network, step := operation(t, planned, "network:cuebox.steps"), operation(t, planned, "step:fetch")
	assert.Check(t, network.Network.Internal)
	assert.Check(t, is.DeepEqual(network.Network.Hosts, &runners.HostRules{Allowed: runners.HostList{"a.test"}}))
	assert.Check(t, is.DeepEqual(step.Step.OneOff.Container.Networking.Networks, []runners.Attachment{{Network: network.Network.Name}}))
	assert.Check(t, is.Contains(step.Needs, network.ID))
	assert.Check(t, is.Equal(planned.Holds[1].Means, "by a gateway in containers, but not for the engine's pulls; builds have no network"))
}

func TestHostsAreRefusedWhereNothingHoldsThem(t *testing.T) {
	no := runners.Mechanism{WhyNot: "it is elsewhere"}
	for _, c := range []struct {
		profile, want string
		adjust        func(*plan.RunnerFacts)
	}{
		{stepInImage, "in containers: it has no gateway", func(r *plan.RunnerFacts) { r.Engine.Gateway = runners.Mechanism{} }},
		{stepInImage, "in containers: it is elsewhere", func(r *plan.RunnerFacts) { r.Engine.Gateway = no }},
		{stepInImage, "in containers: it is elsewhere", func(r *plan.RunnerFacts) { r.Confinement.Gateway = no }},
		{stepInImage, "in containers: it is elsewhere", func(r *plan.RunnerFacts) { r.Engine.Rootless, r.Confinement.Entry = true, no }},
		{`validate: steps: test: run: "true"`, "on the host: it is elsewhere", func(r *plan.RunnerFacts) { r.Confinement.Gateway = no }},
	} {
		_, err := planWithHosts(t, c.profile, c.adjust)
		assert.Check(t, is.ErrorContains(err, "cannot enforce constraints.allowed_hosts "+c.want))
	}
}

func TestAFixedSubnetMustLeaveRoomForTheGateway(t *testing.T) {
	for _, c := range []struct{ ipam, address, refusal string }{
		{"subnet: 10.5.0.0/24", "10.5.0.191", ""},
		{"subnet: 10.5.0.0/24", "10.5.0.192", "10.5.0.192 reaches into 10.5.0.192/26"},
		{"subnet: 10.5.0.0/24, ip_range: 10.5.0.128/25", "10.5.0.2", "10.5.0.128/25 reaches into"},
		{"subnet: 10.5.0.0/24, gateway: 10.5.0.254", "10.5.0.2", "10.5.0.254 reaches into"},
		{"subnet: 10.5.0.0/27", "10.5.0.2", "make it a /26 or larger"},
	} {
		_, err := planWithHosts(t, fmt.Sprintf(`provision: compose: files: ["compose.yaml"], %s}
-- compose.yaml --
services: {db: {image: db, networks: {default: {ipv4_address: %s}}}}
networks: {default: {ipam: {config: [{%s}]}}`, stepInImage, c.address, c.ipam), nil)
		if c.refusal == "" {
			assert.Check(t, err)
		} else {
			assert.Check(t, is.ErrorContains(err, c.refusal))
		}
	}
}
