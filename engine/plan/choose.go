package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// choice is the first stage's result: the runner, and what the later stages go by.
type choice struct {
	runner Runner
	traits runners.Traits
	answer RunnerFacts
	// host and enforces are guesses unless the runner answered.
	host     runners.HostInfo
	enforces runners.Enforcement
	problems spec.Problems
}

// choose takes the first candidate that fits or, provisionally, the first that did not answer.
// If there is none, or the only ones that answered cannot enforce the constraints, the choice has problems.
func choose(profile *spec.Profile, request Request, facts Facts) choice {
	list, problems := candidates(profile, request, facts.Known)
	c := choice{
		runner:   Runner{Preferred: profile.Runners, Host: cmp.Or(request.Host, profile.Host)},
		host:     runners.HostInfo{Sh: "sh", Bash: "bash", PowerShell: "pwsh"},
		enforces: runners.Enforcement{Memory: true, CPUs: true, Pids: true},
	}
	take := func(runner runners.Traits, reason string) choice {
		at := locate(profile, request, runner)
		c.traits, c.answer = runner, facts.runner(runner.Name)
		c.runner.Name, c.runner.Reason, c.runner.Distro, c.runner.User, c.runner.Cluster = runner.Name, reason, at.Distro, at.User, at.Cluster
		c.runner.Provisional = c.answer.Unavailable != nil
		if runner.Caveat != "" {
			c.runner.Reason += "; " + runner.Caveat
		}
		if !c.runner.Provisional {
			c.host = c.answer.Host
			if c.answer.Engine != nil {
				c.enforces, c.runner.Platform, c.runner.Place = c.answer.Engine.Enforces, c.answer.Engine.DefaultPlatform, c.answer.Engine.Place
			}
		}
		return c
	}
	var (
		silent     runnerList
		unenforced bool
	)
	for _, runner := range ranked(profile, request, list, facts) {
		answer := facts.runner(runner.Name)
		passed := unfit(profile, runner, answer)
		switch {
		case passed == nil:
			return take(runner, runnerReason(profile, request, runner, answer))
		case answer.Unavailable == nil:
			unenforced = unenforced || cannotEnforce(profile, runner, answer) != nil
		case endsSearch(profile, runner, answer):
			return take(runner, passed.Reason+"; a run starts it")
		default:
			silent = append(silent, runner)
		}
		c.runner.Passed = append(c.runner.Passed, *passed)
	}
	if len(silent) > 0 && !unenforced {
		return take(silent[0], "no suitable runner answered; this is the first suitable one")
	}
	c.problems = slices.Concat(problems, c.runner.problems(profile))
	return c
}

func runnerReason(profile *spec.Profile, request Request, runner runners.Traits, answer RunnerFacts) string {
	switch need := containerNeed(profile, runner); {
	case request.Runner != "":
		return "it was asked for"
	case len(profile.Runners) > 0:
		return "the first of the profile's runners that fits"
	case need == "" && profile.Constraints.LeavesHost():
		return "steps may not run on the host, and no engine fits"
	case need == "":
		return "the profile needs no container"
	default:
		return cmp.Or(valueOf(answer.Engine).FoundBy, "the first engine that fits") + "; " + need
	}
}

// Refusal says why each runner that was passed over cannot be used.
//
// Deprecated: It is exported for the engine. Read [Runner.Passed].
func (r Runner) Refusal(profile *spec.Profile) error { return r.problems(profile) }

func (r Runner) problems(profile *spec.Profile) spec.Problems {
	var found findings
	for _, passed := range r.Passed {
		at := profilePlace(profile, profile.Pos, "runners")
		if passed.Reason == noClusterIsolation {
			at = profilePlace(profile, cmp.Or(profile.Constraints.Written["network"], profile.Pos), "constraints.network")
		}
		found.refuse(at, passed.Name+" cannot be used: "+passed.Reason, passed.Fix)
	}
	return found.problems
}

// Ask gathers [Facts.Runners]. It asks about those of the known runners that could take profile,
// and about none once it is certain which a plan will choose. Its error is a [spec.Problems].
//
// Deprecated: It is exported for the engine. Use the engine's Plan.
func Ask(
	profile *spec.Profile, request Request, known []runners.Traits, ask func(runner runners.Traits, to runners.Connection) RunnerFacts,
) ([]RunnerFacts, error) {
	list, problems := candidates(profile, request, known)
	if len(problems) > 0 {
		return nil, problems
	}
	var facts Facts
	put := func(runner runners.Traits, ifRunning bool) RunnerFacts {
		answer := ask(runner, runners.Connection{
			Locator:    locate(profile, request, runner),
			Containers: runner.Containers && (!runner.OffHost || containerNeed(profile, runner) != ""),
			IfRunning:  ifRunning,
		})
		answer.Name = runner.Name
		facts.Runners = append(slices.DeleteFunc(facts.Runners, func(r RunnerFacts) bool { return r.Name == runner.Name }), answer)
		return answer
	}
	for _, runner := range rivals(profile, request, list) {
		if answer := put(runner, true); valueOf(answer.Engine).Explicit && unfit(profile, runner, answer) == nil {
			break
		}
	}
	for _, runner := range ranked(profile, request, list, facts) {
		answer := facts.runner(runner.Name)
		if !facts.tried(runner.Name) || valueOf(answer.Unavailable).Dormant || valueOf(answer.Engine).Sharing.Pending {
			answer = put(runner, false)
		}
		if endsSearch(profile, runner, answer) {
			break
		}
	}
	return facts.Runners, nil
}

// Survey is [Ask] for the runners of an empty [Facts.Known]. needsEngine tells whether the profile needs containers on that runner.
//
// Deprecated: It is exported for the engine. Use the engine's Plan.
func Survey(profile *spec.Profile, request Request, ask func(runner string, needsEngine bool) RunnerFacts) ([]RunnerFacts, error) {
	return Ask(profile, request, nil, func(runner runners.Traits, _ runners.Connection) RunnerFacts {
		return ask(runner.Name, containerNeed(profile, runner) != "")
	})
}

// endsSearch reports whether a runner is taken whatever those after it would answer.
func endsSearch(profile *spec.Profile, runner runners.Traits, answer RunnerFacts) bool {
	return unfit(profile, runner, answer) == nil || valueOf(answer.Unavailable).Dormant
}

func locate(profile *spec.Profile, request Request, runner runners.Traits) runners.Locator {
	at := runners.Locator{Host: cmp.Or(request.Host, profile.Host)}
	if runner.OffHost {
		at.Distro, at.User = profile.WSL2.Distro, profile.WSL2.User
	}
	if k := profile.Kubernetes; runner.InCluster {
		at.Cluster = runners.Cluster{
			Context: k.Context, Namespace: k.Namespace, Registry: k.Registry, Mirror: k.Mirror, Builder: k.Builder,
			StorageClass: k.StorageClass, Storage: int64(k.Storage),
		}
	}
	return at
}

// candidates returns the runners to try for profile, in order.
func candidates(profile *spec.Profile, request Request, known runnerList) (runnerList, spec.Problems) {
	if problems := checkPlacement(profile); len(problems) > 0 {
		return nil, problems
	}
	known = knownRunners(profile, known)
	names, problem := profile.Runners, spec.Problem{Pos: profile.Pos, Field: "profiles." + profile.Name + ".runners"}
	if request.Runner != "" {
		names, problem = []string{request.Runner}, spec.Problem{Pos: spec.Position{File: "--runner"}}
	}
	refuse := func(instead runnerList, format string, args ...any) (runnerList, spec.Problems) {
		problem.Message, problem.Fix = fmt.Sprintf(format, args...), instead.advice()
		return nil, spec.Problems{problem}
	}
	var wanted runnerList
	for _, name := range names {
		wanted = append(wanted, known.named(name)...)
	}
	if len(names) == 0 {
		wanted = defaultRunners(profile, known)
	}
	switch {
	case len(wanted) > 0:
	case len(names) > 0:
		return refuse(known, "there is no runner %q", names[0])
	default:
		return refuse(known, "a runner must be named")
	}

	host := cmp.Or(request.Host, profile.Host)
	reachesHost := func(runner runners.Traits) bool { return host == "" || !runner.OffHost && !runner.InCluster }
	reaching := wanted.where(reachesHost)
	if len(reaching) == 0 {
		return refuse(known.where(reachesHost), "%s is a runner of this machine, not of the host %s", wanted[0].Name, host)
	}
	suffices := func(runner runners.Traits) bool { return runner.Containers || containerNeed(profile, runner) == "" }
	sufficient := reaching.where(suffices)
	if len(sufficient) == 0 {
		return refuse(known.where(suffices), "the %s runner has no containers, and %s", reaching[0].Name, containerNeed(profile, reaching[0]))
	}
	return sufficient, nil
}

// defaultRunners returns the first runner that does without containers if the profile does, and else all.
func defaultRunners(profile *spec.Profile, known runnerList) runnerList {
	all := known.where(func(runner runners.Traits) bool { return !runner.OnlyByName })
	plain := all.where(func(runner runners.Traits) bool { return !runner.Containers && containerNeed(profile, runner) == "" })
	if len(plain) > 0 {
		return plain[:1]
	}
	return all
}

// knownRunners fills in for a caller that lists none, and whose profile may name any engine.
func knownRunners(profile *spec.Profile, known runnerList) runnerList {
	if len(known) > 0 {
		return known
	}
	known = rules.ConnectorRunners()
	for _, name := range profile.Runners {
		if len(known.named(name)) == 0 {
			known = append(known, runners.Traits{Name: name, Containers: true, OnlyByName: true})
		}
	}
	return known
}

// runnerList is some runners, in order of preference.
type runnerList []runners.Traits

func (l runnerList) where(keep func(runners.Traits) bool) runnerList {
	return slices.DeleteFunc(slices.Clone(l), func(runner runners.Traits) bool { return !keep(runner) })
}

func (l runnerList) named(name string) runnerList {
	return l.where(func(runner runners.Traits) bool { return runner.Name == name })
}

// advice offers the runners as a fix: "use a, b or c".
func (l runnerList) advice() string {
	if len(l) == 0 {
		return "this program has no runner that can run it"
	}
	var names []string
	for _, runner := range l {
		names = append(names, runner.Name)
	}
	last := len(names) - 1
	if last == 0 {
		return "use " + names[0]
	}
	return "use " + strings.Join(names[:last], ", ") + " or " + names[last]
}
