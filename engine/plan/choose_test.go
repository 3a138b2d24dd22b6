package plan_test

import (
	"errors"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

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
		var names []string
		_, err := plan.Survey(test.profile, plan.Request{Runner: test.asked}, func(name string, _ bool) plan.RunnerFacts {
			names = append(names, name)
			return noPodman
		})
		got := strings.Join(names, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), "\n")
		}
		assert.Equal(t, got, test.want)
	}
}

func TestAnyRunnerIsChosenByItsTraits(t *testing.T) {
	known := []runners.Traits{
		{Name: "cluster", Containers: true, OnlyByName: true},
		{Name: "vm", Containers: true, OffHost: true},
		{Name: "box", Containers: true},
		{Name: "here"},
	}
	for _, test := range []struct {
		profile *spec.Profile
		request plan.Request
		want    string
	}{
		{oneStep(onHost), plan.Request{}, "here"},
		{oneStep(inImage), plan.Request{}, "vm:guest+containers box+containers"},
		{oneStep(inImage), plan.Request{Host: "far"}, "box:far+containers"},
		{oneStep(onHost, "docker", "vm", "cluster"), plan.Request{}, "vm:guest cluster+containers"},
		{oneStep(onHost, "docker"), plan.Request{}, `there is no runner "docker"; use cluster, vm, box or here`},
		{oneStep(onHost), plan.Request{Runner: "vm", Host: "far"}, "vm is a runner of this machine, not of the host far; use cluster, box or here"},
		{oneStep(inImage, "here"), plan.Request{}, "the here runner has no containers, and step test runs in an image; use cluster, vm or box"},
	} {
		test.profile.WSL2.Distro = "guest"
		var asked []string
		_, err := plan.Ask(test.profile, test.request, known, func(runner runners.Traits, to runners.Connection) plan.RunnerFacts {
			text := strings.TrimSuffix(runner.Name+":"+to.Host+to.Distro, ":")
			if to.Containers {
				text += "+containers"
			}
			asked = append(asked, text)
			return noPodman
		})
		if problems, ok := errors.AsType[spec.Problems](err); ok {
			asked = append(asked, problems[0].Message+"; "+problems[0].Fix)
		}
		assert.Check(t, is.Equal(strings.Join(asked, " "), test.want))
	}
}

func TestASurveyEndsAtTheRunnerThatWillBeChosen(t *testing.T) {
	dormant := plan.RunnerFacts{Unavailable: &runners.UnavailableError{Dormant: true}}
	for _, last := range []plan.RunnerFacts{docker, dormant} {
		answers, err := plan.Survey(oneStep(inImage), plan.Request{}, func(name string, needsEngine bool) plan.RunnerFacts {
			assert.Check(t, needsEngine)
			return map[string]plan.RunnerFacts{"podman": noPodman, "docker": last}[name]
		})
		assert.NilError(t, err)
		assert.Equal(t, len(answers), 2)
	}
}

func TestTheEngineThatTheUserMeansIsChosen(t *testing.T) {
	for _, test := range []struct {
		podman, docker string
		listed         []string
		asked, want    string
	}{
		{podman: "idle", docker: "named", want: "docker"},
		{podman: "idle", docker: "running", want: "docker"},
		{podman: "started", docker: "running", want: "docker"},
		{podman: "running", docker: "named", want: "docker"},
		{podman: "running", docker: "running", want: "podman"},
		{podman: "running", docker: "idle", want: "podman"},
		{podman: "named", docker: "named", want: "podman"},
		{podman: "idle", docker: "absent", want: "podman"},
		{podman: "idle", docker: "started", want: "podman"},
		{podman: "absent", docker: "idle", want: "docker"},
		{podman: "idle", docker: "named", listed: []string{"podman", "docker"}, want: "podman"},
		{podman: "named", docker: "running", listed: []string{"docker", "podman"}, want: "docker"},
		{podman: "idle", docker: "named", asked: "podman", want: "podman"},
	} {
		for _, preview := range []bool{true, false} {
			states := map[string]string{"podman": test.podman, "docker": test.docker}
			profile, request := oneStep(inImage, test.listed...), plan.Request{Runner: test.asked}
			answers, err := plan.Ask(profile, request, nil, func(runner runners.Traits, to runners.Connection) plan.RunnerFacts {
				if states[runner.Name] == "idle" && !preview && !to.IfRunning {
					assert.Check(t, runner.Name == test.want, "%+v: %s was started for nothing", test, runner.Name)
					states[runner.Name] = "started"
				}
				state := states[runner.Name]
				assert.Check(t, state != "", "%+v: %s was asked", test, runner.Name)
				if state == "idle" || state == "absent" {
					return plan.RunnerFacts{Unavailable: &runners.UnavailableError{Reason: state, Dormant: state == "idle"}}
				}
				return plan.RunnerFacts{Host: linux, Engine: &runners.EngineInfo{FoundBy: state, Explicit: state == "named", OwnService: state == "started"}}
			})
			assert.NilError(t, err)
			planned, err := plan.New(profile, request, plan.Facts{Runners: answers})
			assert.NilError(t, err)
			chosen := planned.Runner
			assert.Check(t, chosen.Name == test.want && (preview || !chosen.Provisional), "%+v, preview %t: %+v", test, preview, chosen)
			if test.listed == nil && test.asked == "" {
				assert.Check(t, strings.HasPrefix(chosen.Reason, states[test.want]+"; "), "%+v: %s", test, chosen.Reason)
			}
		}
	}
}

func TestOnlyTheChosenEngineIsTestedForWhatItShares(t *testing.T) {
	var tested []string
	_, err := plan.Ask(oneStep(inImage), plan.Request{}, nil, func(runner runners.Traits, to runners.Connection) plan.RunnerFacts {
		if !to.IfRunning {
			tested = append(tested, runner.Name)
		}
		return plan.RunnerFacts{Host: linux, Engine: &runners.EngineInfo{Explicit: runner.Name == "docker", Sharing: runners.Sharing{Pending: to.IfRunning}}}
	})
	assert.NilError(t, err)
	assert.DeepEqual(t, tested, []string{"docker"})
}

func TestWhyARunnerIsPassedOver(t *testing.T) {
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
		test.profile.Runners, test.runner.Name = []string{"docker", "podman"}, "docker"
		planned, err := plan.New(test.profile, plan.Request{}, plan.Facts{Runners: []plan.RunnerFacts{test.runner}})
		assert.NilError(t, err)
		got := ""
		if passed := planned.Runner.Passed; passed != nil {
			got = passed[0].Reason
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

func confining(runner plan.RunnerFacts) plan.RunnerFacts {
	by := runners.Mechanism{Means: "the kernel"}
	runner.Confinement = runners.ConfinementSupport{Isolation: by, Paths: by, Network: by, CPUs: by, Memory: by, Pids: by, MaxFileSize: by, Entry: by}
	return runner
}

func TestRunnerSelection(t *testing.T) {
	var (
		nothing  = runners.NoConfinement("it confines nothing")
		remote   = runners.HostInfo{OS: "linux", Sh: "/bin/sh", Remote: true}
		local    = confining(plan.RunnerFacts{Name: "local", Host: linux})
		ssh      = plan.RunnerFacts{Name: "local", Host: remote, Confinement: nothing}
		distro   = plan.RunnerFacts{Name: "wsl2", Host: remote, Confinement: nothing}
		engined  = plan.RunnerFacts{Name: "wsl2", Host: remote, Confinement: nothing, Engine: docker.Engine}
		cgroupV1 = plan.RunnerFacts{Name: "podman", Host: linux, Engine: &runners.EngineInfo{Rootless: true}}

		prefer = spec.Limits{ExecutionMode: "prefer_docker"}
		force  = spec.Limits{ForceDocker: true}
		memory = spec.Limits{Memory: 1 << 30}
		both   = spec.Limits{ForceDocker: true, Memory: 1 << 30}
	)
	type answering = []plan.RunnerFacts
	for _, test := range []struct {
		name          string
		limits        spec.Limits
		runners       answering
		asked         string
		want, refusal string
	}{
		{name: "steps stay on the host", runners: answering{docker, local}, want: "local"},
		{name: "lists need no confinement", limits: spec.Limits{CommandDenylist: []string{"rm"}}, runners: answering{ssh}, want: "local"},
		{name: "a host that confines", limits: memory, runners: answering{local}, want: "local"},
		{name: "a host that does not", limits: memory, runners: answering{ssh}, refusal: "cannot enforce constraints.memory on the host"},
		{name: "prefer_docker takes an engine", limits: prefer, runners: answering{docker, distro, local}, want: "docker"},
		{name: "or else a distro", limits: prefer, runners: answering{distro, local}, want: "wsl2"},
		{name: "and never the host", limits: prefer, runners: answering{local}, want: "podman (provisional)"},
		{name: "even if it is asked for", limits: prefer, runners: answering{local}, asked: "local", refusal: "keeps steps off the host"},
		{name: "a distro confines nothing", limits: spec.Limits{ExecutionMode: "prefer_docker", Network: "none"}, runners: answering{distro}, refusal: "constraints.network"},
		{name: "force_docker takes no bare distro", limits: force, runners: answering{distro}, asked: "wsl2", refusal: "no container engine"},
		{name: "but an engine in one", limits: both, runners: answering{engined}, want: "wsl2"},
		{name: "an ignored limit moves the run on", limits: both, runners: answering{cgroupV1, docker}, want: "docker"},
		{name: "or refuses it", limits: both, runners: answering{cgroupV1}, refusal: "cannot enforce constraints.memory in containers"},
	} {
		t.Run(test.name, func(t *testing.T) {
			profile := oneStep(onHost)
			profile.Image, profile.Constraints.Limits = "alpine", test.limits
			planned, err := plan.New(profile, plan.Request{Runner: test.asked}, plan.Facts{Runners: test.runners})
			if test.refusal != "" {
				assert.ErrorContains(t, err, test.refusal)
				return
			}
			assert.NilError(t, err)
			chosen := planned.Runner
			if chosen.Provisional {
				chosen.Name += " (provisional)"
			}
			assert.Equal(t, chosen.Name, test.want)
		})
	}
}

func TestWhatCannotLeaveTheHostIsRefused(t *testing.T) {
	profile := oneStep(onHost)
	profile.Constraints.ForceDocker, profile.Provision.Processes = true, []spec.Process{{Name: "mock"}}
	_, err := plan.New(profile, plan.Request{}, usual)
	assert.Check(t, is.ErrorContains(err, "step test may not run on the host, and the profile has no image"))
	assert.Check(t, is.ErrorContains(err, "process mock may not run on the host"))
}

func TestAServiceKeepsTheTighterLimit(t *testing.T) {
	planned := planOf(t, `-- cuebox.cue --
profiles: e2e: {
	provision: compose: services: db: {image: "db", cpus: 8, mem_limit: "32m", memswap_limit: -1, pids_limit: -1, ulimits: fsize: -1}
	validate: steps: test: {service: "db", run: "true"}
	constraints: {cpus: 1, memory: "1GiB", pids: 9, max_file_size: "1KB"}
}`)
	assert.DeepEqual(t, operation(t, planned, "create:db").Create.Container.Limits, runners.Limits{
		CPUs: 1, Memory: 32 << 20, MemorySwap: 32 << 20, Pids: 9, Ulimits: []runners.Ulimit{{Name: "fsize", Soft: 1000, Hard: 1000}},
	})
}
