package plan

import (
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

func movesSteps(profile *spec.Profile, runner runners.Traits) bool {
	return rules.MovesSteps(profile.Constraints.Limits, runner)
}

// placementField names the constraint that keeps steps off the host.
func placementField(limits spec.Limits) string {
	if limits.ForceDocker {
		return "force_docker"
	}
	return "execution_mode"
}

// checkPlacement reports what has nowhere to go if it may not run on the host.
func checkPlacement(profile *spec.Profile) (problems spec.Problems) {
	if !profile.Constraints.LeavesHost() {
		return nil
	}
	field := placementField(profile.Constraints.Limits)
	for _, command := range hostCommands(profile) {
		problem := spec.Problem{Pos: command.pos, Field: "profiles." + profile.Name + ".constraints." + field}
		switch {
		case !command.isStep:
			problem.Message, problem.Fix = command.owner+" may not run on the host, and only steps can be moved", "make it a Compose service, or probe from within one"
		case profile.Image == "":
			problem.Message, problem.Fix = command.owner+" may not run on the host, and the profile has no image to move it to", `add one, as in image: "debian:stable-slim"`
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems
}

// containerNeed says why profile needs containers on this runner; it is empty if it does not.
func containerNeed(profile *spec.Profile, runner runners.Traits) string {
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

// places says where a profile's commands run.
type places struct {
	host, containers bool
	// entersStack is set if something on the host connects to a service.
	entersStack bool
}

func placesOf(profile *spec.Profile, runner runners.Traits) places {
	where := places{containers: containerNeed(profile, runner) != ""}
	where.host = !movesSteps(profile, runner) && (len(hostCommands(profile)) > 0 || !where.containers)
	if profile.Provision.Compose != nil {
		where.entersStack = where.host && profile.Constraints.Network == "services"
		for _, probe := range profile.Provision.Ready {
			where.entersStack = where.entersStack || probe.HTTP != ""
		}
	}
	return where
}
