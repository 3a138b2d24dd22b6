package plan_test

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func oneStep(step spec.Step, preferred ...string) *spec.Profile {
	step.Name = "test"
	return &spec.Profile{Name: "e2e", Runners: preferred, Validate: spec.Stage{Steps: []spec.Step{step}}}
}

var (
	onHost  = spec.Step{Run: spec.Run{Script: "a | b", Shell: "sh"}}
	inImage = spec.Step{Run: onHost.Run, Image: "alpine"}
)

func TestCandidates(t *testing.T) {
	for _, test := range []struct {
		profile     *spec.Profile
		asked, want string
	}{
		{oneStep(onHost), "", "local"},
		{oneStep(onHost, "docker", "local"), "", "docker local"},
		{oneStep(inImage), "", "podman docker wsl2"},
		{oneStep(inImage, "local", "docker"), "", "docker"},
		{oneStep(inImage, "podman"), "docker", "docker"},
		{oneStep(inImage), "local", "--runner: the local runner has no containers, and step test runs in an image"},
		{oneStep(inImage, "local"), "", "profiles.e2e.runners: the local runner has no containers, and step test runs in an image"},
		{oneStep(onHost), "dokcer", `--runner: there is no runner "dokcer"`},
	} {
		names, err := plan.Candidates(test.profile, plan.Request{Runner: test.asked})
		got := strings.Join(names, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), "\n")
		}
		assert.Equal(t, got, test.want)
	}
}

func TestUnfit(t *testing.T) {
	distant := plan.RunnerFacts{Host: linux, Engine: &runners.EngineInfo{Distant: true}}
	windows := plan.RunnerFacts{Host: runners.HostInfo{OS: "windows"}, Engine: docker.Engine}
	for _, test := range []struct {
		profile *spec.Profile
		runner  plan.RunnerFacts
		want    string
	}{
		{oneStep(onHost), docker, ""},
		{oneStep(onHost), noPodman, "it is not installed"},
		{oneStep(inImage), plan.RunnerFacts{Host: linux}, "it has no container engine, and step test runs in an image"},
		{oneStep(onHost), windows, "it has no sh, which step test is written for"},
		{oneStep(inImage), windows, ""},
		{oneStep(spec.Step{Run: spec.Run{Args: []string{"go"}}}), windows, ""},
		{oneStep(inImage), distant, "its engine cannot see this machine's files, and step test mounts some"},
		{load(t, stackOf(`services: {a: {image: a, volumes: [".:/a"]}}`, "")), distant, "its engine cannot see this machine's files, and service a mounts some"},
		{load(t, stackOf(`services: {a: {build: ., volumes: ["/run/x:/a"]}}`, "")), distant, ""},
	} {
		got := ""
		if passed := plan.Unfit(test.profile, test.runner); passed != nil {
			got = passed.Reason
		}
		assert.Equal(t, got, test.want)
	}
}

func TestWithoutAnAnswerTheRunnerIsProvisional(t *testing.T) {
	facts := plan.Facts{Runners: []plan.RunnerFacts{{Name: "wsl2", Host: linux}, noPodman}}
	planned, err := plan.New(oneStep(inImage, "wsl2", "podman"), plan.Request{}, facts)
	assert.NilError(t, err)
	assert.Equal(t, planned.Runner.Name, "podman")
	assert.Assert(t, planned.Runner.Provisional)

	_, err = plan.New(oneStep(inImage, "wsl2"), plan.Request{}, facts)
	assert.ErrorContains(t, err, "wsl2 cannot be used: it has no container engine")
}

func TestWhatARunnerLacksIsAWarning(t *testing.T) {
	profile := load(t, stackOf(`services: {a: {image: a, mem_limit: 64m}}`, `validate: steps: {
		piped: run: "a | b"
		plain: run: "a || b"
		old: {run: "a", shell: "powershell"}
	}`))
	poor := plan.RunnerFacts{Name: "podman", Host: runners.HostInfo{Sh: "sh", PowerShell: `C:\Windows\powershell.exe`}, Engine: &runners.EngineInfo{}}
	planned, err := plan.New(profile, plan.Request{}, plan.Facts{Runners: []plan.RunnerFacts{poor}})
	assert.NilError(t, err)
	var fields []string
	for _, warning := range planned.Warnings {
		fields = append(fields, warning.Field)
	}
	assert.DeepEqual(t, fields, []string{"services.a", "profiles.e2e.validate.steps.piped", "profiles.e2e.validate.steps.old"})
}
