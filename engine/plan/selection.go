package plan

import (
	"cmp"

	"github.com/cuebox/cuebox/spec"
)

// Select takes the first candidate that fits or, provisionally, the first that did not answer.
// If there is none, or the only ones that answered cannot hold the constraints, its error is a [spec.Problems].
func Select(profile *spec.Profile, request Request, facts Facts) (Runner, error) {
	candidates, err := Candidates(profile, request)
	if err != nil {
		return Runner{}, err
	}
	chosen := Runner{Preferred: profile.Runners, Host: cmp.Or(request.Host, profile.Host)}
	var (
		silent []string
		unheld bool
	)
	for _, name := range candidates {
		runner := facts.runner(name)
		passed := Unfit(profile, runner)
		switch {
		case passed == nil:
			return chosen.take(profile, name, runnerReason(profile, request, name), false), nil
		case runner.Unavailable == nil:
			unheld = unheld || cannotHold(profile, runner) != nil
		case runner.Unavailable.Dormant:
			return chosen.take(profile, name, passed.Reason+"; a run starts it", true), nil
		default:
			silent = append(silent, name)
		}
		chosen.Passed = append(chosen.Passed, *passed)
	}
	if len(silent) > 0 && !unheld {
		return chosen.take(profile, silent[0], "no runner that fits has answered; this is the first that could", true), nil
	}
	return chosen, chosen.Refusal(profile)
}

// Refusal says why each runner that was passed over cannot be used.
func (r Runner) Refusal(profile *spec.Profile) error {
	var problems spec.Problems
	for _, passed := range r.Passed {
		problems = append(problems, spec.Problem{
			Pos: profile.Pos, Field: "profiles." + profile.Name + ".runners", Message: passed.Name + " cannot be used: " + passed.Reason, Fix: passed.Fix,
		})
	}
	return problems
}

func (r Runner) take(profile *spec.Profile, name, reason string, provisional bool) Runner {
	r.Name, r.Reason, r.Provisional = name, reason, provisional
	if name == wslRunner {
		r.Distro, r.User = profile.WSL2.Distro, profile.WSL2.User
		r.Reason += "; a shared distro is not a security boundary"
	}
	return r
}

func runnerReason(profile *spec.Profile, request Request, name string) string {
	switch need := containerNeed(profile, name); {
	case request.Runner != "":
		return "it was asked for"
	case len(profile.Runners) > 0:
		return "the first of the profile's runners that fits"
	case need == "" && name == wslRunner:
		return "steps may not run on the host, and no engine fits"
	case need == "":
		return "the profile needs no container"
	default:
		return "the first engine that fits; " + need
	}
}

// movesSteps reports whether this runner takes host steps into the profile's image.
// Under prefer_docker a WSL2 distro is far enough from the host.
func movesSteps(profile *spec.Profile, runner string) bool {
	return profile.Constraints.ForceDocker || profile.Constraints.LeavesHost() && runner != wslRunner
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

// cannotHold names the first constraint that a runner which answered cannot enforce.
func cannotHold(profile *spec.Profile, runner RunnerFacts) *PassedRunner {
	limits := profile.Constraints.Limits
	if !limits.Isolates() {
		return nil
	}
	where := placesOf(profile, runner.Name)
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

// places says where a profile's commands run.
type places struct {
	host, containers bool
	// entersStack is set if something on the host connects to a service.
	entersStack bool
}

func placesOf(profile *spec.Profile, runner string) places {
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
