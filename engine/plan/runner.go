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
	if problems := checkPlacement(profile); len(problems) > 0 {
		return nil, problems
	}
	withContainers := []string{"podman", "docker", wslRunner}
	need, host := containerNeed(profile, localRunner), cmp.Or(request.Host, profile.Host)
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
	if need := containerNeed(profile, runner.Name); need != "" && runner.Engine == nil {
		return passed("it has no container engine, and "+need, "install Podman or Docker there")
	}
	if runner.Engine != nil && runner.Engine.Distant {
		if user := workspaceMounter(profile, runner.Name); user != "" {
			return passed("its engine cannot see this machine's files, and "+user+" mounts some", "use an engine on this machine")
		}
	}
	for _, script := range hostCommands(profile) {
		if script.run.Script != "" && !movesSteps(profile, runner.Name) && hostShell(script.run.Shell, runner.Host) == "" {
			shell := cmp.Or(script.run.Shell, "sh")
			return passed(fmt.Sprintf("it has no %s, which %s is written for", shell, script.owner),
				"install "+shell+", name another shell, or write run as a list, which needs none")
		}
	}
	return cannotHold(profile, runner)
}

// NeedsContainers reports whether profile needs a container engine on this runner.
func NeedsContainers(profile *spec.Profile, runner string) bool {
	return containerNeed(profile, runner) != ""
}

// containerNeed says why profile needs containers on this runner; it is empty if it does not.
func containerNeed(profile *spec.Profile, runner string) string {
	if movesSteps(profile, runner) {
		return "constraints." + placementField(profile.Constraints.Limits) + " keeps steps off the host"
	}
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
func workspaceMounter(profile *spec.Profile, runner string) string {
	if movesSteps(profile, runner) && profile.Image != "" {
		return "the profile's image"
	}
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

// hostCommand is something that the profile runs outside any container.
type hostCommand struct {
	owner  string
	pos    spec.Position
	run    spec.Run
	isStep bool
}

func hostCommands(profile *spec.Profile) []hostCommand {
	var commands []hostCommand
	for _, step := range allSteps(profile) {
		if step.Service == "" && step.Image == "" {
			commands = append(commands, hostCommand{"step " + step.Name, step.Pos, step.Run, true})
		}
	}
	for _, process := range profile.Provision.Processes {
		commands = append(commands, hostCommand{"process " + process.Name, process.Pos, process.Run, false})
	}
	for _, probe := range profile.Provision.Ready {
		if probe.Run != nil && probeService(profile, probe) == "" {
			commands = append(commands, hostCommand{"the probe of " + probe.Name, probe.Pos, *probe.Run, false})
		}
	}
	return commands
}

func (p *planner) chooseRunner(request Request) {
	// These stand in until a runner tells better.
	p.host = runners.HostInfo{Sh: "sh", Bash: "bash", PowerShell: "pwsh"}
	p.enforces = runners.Enforcement{Memory: true, CPUs: true, Pids: true}

	var err error
	p.plan.Runner, err = Select(p.profile, request, p.facts)
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		p.problems = append(p.problems, problems...)
	} else if runner := p.facts.runner(p.plan.Runner.Name); !p.plan.Runner.Provisional {
		if p.host = runner.Host; runner.Engine != nil {
			p.enforces = runner.Engine.Enforces
		}
	}
}

func (f Facts) runner(name string) RunnerFacts {
	if i := slices.IndexFunc(f.Runners, func(r RunnerFacts) bool { return r.Name == name }); i >= 0 {
		return f.Runners[i]
	}
	return RunnerFacts{Name: name, Unavailable: &runners.UnavailableError{Reason: "it was not tried"}}
}
