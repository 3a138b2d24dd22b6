package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// unfit says why a runner cannot take profile, or returns nil if it can.
func unfit(profile *spec.Profile, traits runners.Traits, runner RunnerFacts) *PassedRunner {
	passed := func(reason, fix string) *PassedRunner {
		return &PassedRunner{Name: runner.Name, Reason: reason, Fix: fix}
	}
	if runner.Unavailable != nil {
		return passed(runner.Unavailable.Reason, runner.Unavailable.Fix)
	}
	if need := containerNeed(profile, traits); need != "" && runner.Engine == nil {
		return passed("it has no container engine, and "+need, "install Podman or Docker there")
	}
	if runner.Engine != nil && runner.Engine.Distant {
		if user := workspaceMounter(profile, traits); user != "" {
			return passed("its engine cannot see this machine's files, and "+user+" mounts some", "use an engine on this machine")
		}
	}
	for _, command := range hostCommands(profile) {
		if command.run.Script != "" && !movesSteps(profile, traits) && script.HostShell(command.run.Shell, runner.Host) == "" {
			shell := cmp.Or(command.run.Shell, "sh")
			return passed(fmt.Sprintf("it has no %s, which %s is written for", shell, command.owner),
				"install "+shell+", name another shell, or write run as a list, which needs none")
		}
	}
	return cannotHold(profile, traits, runner)
}

// workspaceMounter names something that mounts files of the repository, if anything does.
func workspaceMounter(profile *spec.Profile, runner runners.Traits) string {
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

// cannotHold names the first constraint that a runner which answered cannot enforce.
func cannotHold(profile *spec.Profile, traits runners.Traits, runner RunnerFacts) *PassedRunner {
	limits := profile.Constraints.Limits
	if !limits.Isolates() {
		return nil
	}
	where := placesOf(profile, traits)
	for _, need := range enforcedLimits(limits, runner) {
		passed := &PassedRunner{Name: runner.Name, Reason: "it cannot enforce constraints." + need.field}
		switch {
		case where.containers && need.inContainers == "":
			passed.Reason += " in containers: the engine ignores that limit"
			passed.Fix = "use an engine that has the cgroup controller for it: Docker, Podman as root, or rootless Podman on cgroup v2"
		case where.host && !need.onHost.Enforced():
			passed.Reason += " on the host: " + need.onHost.WhyNot
			passed.Fix = `move the steps into a container, with an image and force_docker: true`
		default:
			continue
		}
		return passed
	}
	if limits.Offline() && where.entersStack {
		return cannotRelay(limits, runner)
	}
	return nil
}

func cannotRelay(limits spec.Limits, runner RunnerFacts) *PassedRunner {
	var why string
	switch {
	case runner.Host.Remote || runner.Host.OS != "linux" || runner.Engine.Distant:
		why = "the engine is not on this Linux machine"
	case (runner.Engine.Rootless || limits.Network == "none") && !runner.Confinement.Entry.Enforced():
		why = runner.Confinement.Entry.WhyNot
	case limits.Network == "none" && !runner.Engine.Rootless && runner.Host.UID != 0:
		why = "only root can enter a container that has no network"
	default:
		return nil
	}
	return &PassedRunner{
		Name: runner.Name, Reason: "under constraints.network nothing is published, and it cannot relay into the stack: " + why,
		Fix: "run steps in an image or a service, and use tcp, run or log probes",
	}
}
