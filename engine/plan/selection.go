package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

const (
	localRunner = "local"
	wslRunner   = "wsl2"
)

// Survey gathers [Facts.Runners]. It asks about the runners that could take profile, in
// order, and about none after the one that a plan will choose. needsEngine tells
// whether the profile needs containers on that runner. Its error is a [spec.Problems].
func Survey(profile *spec.Profile, request Request, ask func(runner string, needsEngine bool) RunnerFacts) ([]RunnerFacts, error) {
	names, err := candidates(profile, request)
	var answers []RunnerFacts
	for _, name := range names {
		answer := ask(name, containerNeed(profile, name) != "")
		if answers = append(answers, answer); unfit(profile, answer) == nil || valueOf(answer.Unavailable).Dormant {
			break
		}
	}
	return answers, err
}

// candidates returns the runners to try for profile, in order.
func candidates(profile *spec.Profile, request Request) ([]string, error) {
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

func (p *planner) chooseRunner(request Request) {
	// These stand in until a runner tells better.
	p.host = runners.HostInfo{Sh: "sh", Bash: "bash", PowerShell: "pwsh"}
	p.enforces = runners.Enforcement{Memory: true, CPUs: true, Pids: true}

	var err error
	p.plan.Runner, err = selectRunner(p.profile, request, p.facts)
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		p.problems = append(p.problems, problems...)
	} else if runner := p.facts.runner(p.plan.Runner.Name); !p.plan.Runner.Provisional {
		if p.host = runner.Host; runner.Engine != nil {
			p.enforces = runner.Engine.Enforces
		}
	}
}

// selectRunner takes the first candidate that fits or, provisionally, the first that did not answer.
// If there is none, or the only ones that answered cannot hold the constraints, its error is a [spec.Problems].
func selectRunner(profile *spec.Profile, request Request, facts Facts) (Runner, error) {
	names, err := candidates(profile, request)
	if err != nil {
		return Runner{}, err
	}
	chosen := Runner{Preferred: profile.Runners, Host: cmp.Or(request.Host, profile.Host)}
	var (
		silent []string
		unheld bool
	)
	for _, name := range names {
		runner := facts.runner(name)
		passed := unfit(profile, runner)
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
