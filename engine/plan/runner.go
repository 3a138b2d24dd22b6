package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

const (
	localRunner = "local"
	wslRunner   = "wsl2"
)

// Candidates returns the runners to try for profile, in order.
func Candidates(profile *spec.Profile, request Request) ([]string, error) {
	withContainers := []string{"podman", "docker", wslRunner}
	need, host := containerNeed(profile), cmp.Or(request.Host, profile.Host)
	names, problem := slices.Clone(profile.Runners), spec.Problem{Pos: profile.Pos, Field: "profiles." + profile.Name + ".runners"}
	switch {
	case request.Runner != "":
		names, problem = []string{request.Runner}, spec.Problem{Pos: spec.Position{File: "--runner"}}
		if request.Runner != localRunner && !slices.Contains(withContainers, request.Runner) {
			problem.Message, problem.Fix = fmt.Sprintf("there is no runner %q", request.Runner), "use podman, docker, wsl2 or local"
			return nil, spec.Problems{problem}
		}
	case len(names) == 0 && need == "":
		return []string{localRunner}, nil
	case len(names) == 0:
		names = withContainers
	}
	if host != "" {
		if names = slices.DeleteFunc(names, func(name string) bool { return name == wslRunner }); len(names) == 0 {
			problem.Message, problem.Fix = "wsl2 is a runner of this machine, not of the host "+host, "use podman, docker or local"
			return nil, spec.Problems{problem}
		}
	}
	if need != "" {
		names = slices.DeleteFunc(names, func(name string) bool { return name == localRunner })
	}
	if len(names) == 0 {
		problem.Message, problem.Fix = "the local runner has no containers, and "+need, "use podman, docker or wsl2"
		return nil, spec.Problems{problem}
	}
	return names, nil
}

// Unfit says why a runner cannot take profile, or returns nil if it can.
func Unfit(profile *spec.Profile, runner RunnerFacts) *PassedRunner {
	passed := func(reason, fix string) *PassedRunner {
		return &PassedRunner{Name: runner.Name, Reason: reason, Fix: fix}
	}
	if runner.Unavailable != nil {
		return passed(runner.Unavailable.Reason, runner.Unavailable.Fix)
	}
	if need := containerNeed(profile); need != "" && runner.Engine == nil {
		return passed("it has no container engine, and "+need, "install Podman or Docker there")
	}
	if runner.Engine != nil && runner.Engine.Distant {
		if user := workspaceMounter(profile); user != "" {
			return passed("its engine cannot see this machine's files, and "+user+" mounts some", "use an engine on this machine")
		}
	}
	for _, script := range hostScripts(profile) {
		if hostShell(script.run.Shell, runner.Host) == "" {
			shell := cmp.Or(script.run.Shell, "sh")
			return passed(fmt.Sprintf("it has no %s, which %s is written for", shell, script.owner),
				"install "+shell+", name another shell, or write run as a list, which needs none")
		}
	}
	return nil
}

// containerNeed says why profile needs containers; it is empty if it does not.
func containerNeed(profile *spec.Profile) string {
	if profile.Provision.Compose != nil {
		return "the profile has Compose services"
	}
	if step := imageStep(profile); step != "" {
		return step + " runs in an image"
	}
	return ""
}

func imageStep(profile *spec.Profile) string {
	for _, step := range allSteps(profile) {
		if step.Image != "" {
			return "step " + step.Name
		}
	}
	return ""
}

// workspaceMounter names something that mounts files of the repository, if anything does.
func workspaceMounter(profile *spec.Profile) string {
	if compose := profile.Provision.Compose; compose != nil {
		for _, name := range sortedKeys(compose.Project.Services) {
			if mountsRepository(profile.Root, compose.Project, compose.Project.Services[name]) {
				return "service " + name
			}
		}
	}
	return imageStep(profile)
}

func mountsRepository(root string, project *types.Project, service types.ServiceConfig) bool {
	return slices.ContainsFunc(service.Volumes, func(v types.ServiceVolumeConfig) bool {
		return v.Type == types.VolumeTypeBind && !strings.HasPrefix(sandboxPath(root, v.Source), "/")
	}) || slices.ContainsFunc(service.Secrets, func(s types.ServiceSecretConfig) bool {
		return project.Secrets[s.Source].File != ""
	}) || slices.ContainsFunc(service.Configs, func(c types.ServiceConfigObjConfig) bool {
		return project.Configs[c.Source].File != ""
	})
}

type hostScript struct {
	owner string
	run   spec.Run
}

func hostScripts(profile *spec.Profile) []hostScript {
	var scripts []hostScript
	for _, step := range allSteps(profile) {
		if step.Service == "" && step.Image == "" {
			scripts = append(scripts, hostScript{"step " + step.Name, step.Run})
		}
	}
	for _, process := range profile.Provision.Processes {
		scripts = append(scripts, hostScript{"process " + process.Name, process.Run})
	}
	for _, probe := range profile.Provision.Ready {
		if probe.Run != nil && probeService(profile, probe) == "" {
			scripts = append(scripts, hostScript{"the probe of " + probe.Name, *probe.Run})
		}
	}
	return slices.DeleteFunc(scripts, func(s hostScript) bool { return s.run.Script == "" })
}

// chooseRunner takes the first candidate that fits or, provisionally, the first that did not answer.
func (p *planner) chooseRunner(request Request) {
	// These stand in until a runner tells better.
	p.host = runners.HostInfo{Sh: "sh", Bash: "bash", PowerShell: "pwsh"}
	p.enforces = runners.Enforcement{Memory: true, CPUs: true, Pids: true}

	candidates, err := Candidates(p.profile, request)
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		p.problems = append(p.problems, problems...)
		return
	}
	chosen := &p.plan.Runner
	chosen.Preferred, chosen.Host = p.profile.Runners, cmp.Or(request.Host, p.profile.Host)
	defer p.placeInDistro()
	var silent []string
	for _, name := range candidates {
		runner := p.facts.runner(name)
		passed := Unfit(p.profile, runner)
		if passed == nil {
			chosen.Name, chosen.Reason = name, p.runnerReason(request)
			p.host = runner.Host
			if runner.Engine != nil {
				p.enforces = runner.Engine.Enforces
			}
			return
		}
		if runner.Unavailable != nil && runner.Unavailable.Dormant {
			chosen.Name, chosen.Reason, chosen.Provisional = name, passed.Reason+"; a run starts it", true
			return
		}
		chosen.Passed = append(chosen.Passed, *passed)
		if runner.Unavailable != nil {
			silent = append(silent, name)
		}
	}
	if len(silent) > 0 {
		chosen.Name, chosen.Reason, chosen.Provisional = silent[0], "no runner that fits has answered; this is the first that could", true
		return
	}
	for _, passed := range chosen.Passed {
		p.refuse(p.place(p.profile.Pos, "runners"), passed.Name+" cannot be used: "+passed.Reason, passed.Fix)
	}
}

func (p *planner) placeInDistro() {
	if chosen := &p.plan.Runner; chosen.Name == wslRunner {
		chosen.Distro, chosen.User = p.profile.WSL2.Distro, p.profile.WSL2.User
		chosen.Reason += "; a shared distro is not a security boundary"
	}
}

func (p *planner) runnerReason(request Request) string {
	switch need := containerNeed(p.profile); {
	case request.Runner != "":
		return "it was asked for"
	case len(p.profile.Runners) > 0:
		return "the first of the profile's runners that fits"
	case need == "":
		return "the profile needs no container"
	default:
		return "the first engine that fits; " + need
	}
}

func (f Facts) runner(name string) RunnerFacts {
	if i := slices.IndexFunc(f.Runners, func(r RunnerFacts) bool { return r.Name == name }); i >= 0 {
		return f.Runners[i]
	}
	return RunnerFacts{Name: name, Unavailable: &runners.UnavailableError{Reason: "it was not tried"}}
}
