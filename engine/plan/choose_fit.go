package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/rules"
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
	return cannotEnforce(profile, traits, runner)
}

// workspaceMounter names something that mounts files of the repository, if anything does.
func workspaceMounter(profile *spec.Profile, runner runners.Traits) string {
	if movesSteps(profile, runner) && profile.Image != "" {
		return "the profile's image"
	}
	if service := serviceMountingRepository(profile); service != "" {
		return "service " + service
	}
	return imageStep(profile)
}

const noClusterIsolation = "it cannot enforce constraints.network: a cluster may accept a NetworkPolicy and ignore it, so cuebox makes none"

// cannotEnforce names the first constraint that a runner which answered cannot enforce.
func cannotEnforce(profile *spec.Profile, traits runners.Traits, runner RunnerFacts) *PassedRunner {
	limits := profile.Constraints.Limits
	if !limits.Isolates() {
		return nil
	}
	where := placesOf(profile, traits)
	if limits.Offline() && where.containers && runner.inCluster() {
		return &PassedRunner{Name: runner.Name, Reason: noClusterIsolation, Fix: "use Docker or Podman for this profile"}
	}
	for _, need := range enforcedLimits(limits, runner) {
		passed := &PassedRunner{Name: runner.Name, Reason: "it cannot enforce constraints." + need.field}
		switch {
		case where.containers && need.whyNot != "":
			passed.Reason += " in containers: " + need.whyNot
			passed.Fix = "use Docker or Podman on the Linux machine that cuebox runs on"
		case where.containers && need.inContainers == "":
			passed.Reason += " in containers: the engine ignores that limit"
			passed.Fix = "use an engine that has the cgroup controller for it: Docker, Podman as root, or rootless Podman on cgroup v2"
		case where.host && !need.onHost.Enforced():
			passed.Reason += " on the host: " + need.onHost.WhyNot
			passed.Fix = `move the steps into a container, with an image and force_docker: true`
			if need.field == "allowed_hosts" {
				passed.Fix = "run cuebox on Linux, with user namespaces and veth interfaces"
			}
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
	case runner.Engine.Sharing.CarriesPorts && (runner.Engine.Rootless || limits.Network == "none"):
		why = "the engine does not share this machine's network"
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

// enforcedLimit is a constraint that is set, with what a runner has to enforce it.
type enforcedLimit struct {
	field, value string
	onHost       runners.Mechanism
	// inContainers is empty if the engine would ignore the limit, or else whyNot says why.
	inContainers, whyNot string
}

func enforcedLimits(l spec.Limits, runner RunnerFacts) (limits []enforcedLimit) {
	host, engine := runner.Confinement, valueOf(runner.Engine).Enforces
	add := func(set bool, field, value string, onHost runners.Mechanism, byEngine bool, inContainers string) {
		if !byEngine {
			inContainers = ""
		}
		if set {
			limits = append(limits, enforcedLimit{field: field, value: value, onHost: onHost, inContainers: inContainers})
		}
	}
	network := "internal networks"
	if l.Network == "none" {
		network = "no network but loopback"
	}
	const cgroup, mounts = "the engine's cgroup", "mounting nothing else"
	add(l.CPUs > 0, "cpus", fmt.Sprint(l.CPUs), host.CPUs, engine.CPUs, cgroup)
	add(l.Memory > 0, "memory", l.Memory.String(), host.Memory, engine.Memory, cgroup)
	add(l.Pids > 0, "pids", fmt.Sprint(l.Pids), host.Pids, engine.Pids, cgroup)
	add(l.MaxFileSize > 0, "max_file_size", l.MaxFileSize.String(), host.MaxFileSize, true, "RLIMIT_FSIZE")
	add(l.ReadOnlyRoot, "read_only_root", "true", host.Paths, true, "a read-only root")
	add(l.Offline(), "network", l.Network, host.Network, true, network)
	if l.AllowedHosts != nil {
		limits = append(limits, hostsLimit(l, runner))
	}
	add(l.AllowedReadPaths != nil, "allowed_read_paths", listPaths(l.AllowedReadPaths), host.Paths, true, mounts)
	add(l.AllowedWritePaths != nil, "allowed_write_paths", listPaths(l.AllowedWritePaths), host.Paths, true, mounts)
	return limits
}

func listPaths(paths []string) string {
	return strings.Join(append([]string{"the workspace"}, paths...), ", ")
}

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

// probeService returns the service that a probe's command runs in; it is empty for the host.
func probeService(profile *spec.Profile, probe spec.Probe) string {
	if compose := profile.Provision.Compose; compose != nil && probe.Service == "" {
		if _, ok := compose.Project.Services[probe.Name]; ok {
			return probe.Name
		}
	}
	return probe.Service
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
