package plan

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/spec"
)

// lower is the second stage: it turns the profile and its Compose project into operations.
// compose-go's types go no further than this file and those named after it.
func lower(profile *spec.Profile, request Request, facts Facts, runner choice) draft {
	limits := limitsOf(profile)
	found := &findings{problems: slices.Clone(runner.problems)}
	st := newStack(profile, found)
	order, early := orderProvision(profile, st)
	g := &graph{byID: map[string]*node{}, early: early}
	fixed := &claims{found: found, owners: map[Claim]string{}}

	// Each lowerer uses only those above it.
	paths := newPathLowerer(profile, runner, st, found)
	commands := &commandLowerer{host: runner.host, found: found}
	ports := &portLowerer{
		stack: st, claims: fixed, found: found,
		publishes: !limits.Offline(), engine: valueOf(runner.answer.Engine), hasProcesses: len(profile.Provision.Processes) > 0,
	}
	resources := &resourceLowerer{stack: st, graph: g, paths: paths, claims: fixed, found: found}
	secrets := &secretLowerer{profile: profile, stack: st, paths: paths, found: found, values: map[string]string{}}
	images := &imageLowerer{profile: profile, stack: st, graph: g, paths: paths, secrets: secrets, engine: ports.engine, found: found}
	containers := &containerLowerer{profile: profile, runner: runner, stack: st, paths: paths, resources: resources, secrets: secrets, found: found}
	ports.resolve()
	probes := newProbeLowerer(profile, st, g, ports, commands, found)
	services := &serviceLowerer{stack: st, graph: g, claims: fixed, ports: ports, images: images, containers: containers, probes: probes, found: found}
	steps := &stepLowerer{
		profile: profile, stack: st, graph: g, paths: paths, commands: commands, ports: ports, resources: resources, images: images,
		containers: containers, probes: probes, services: services, found: found,
		isStep: stepNames(profile), movesSteps: movesSteps(profile, runner.traits),
	}

	g.add(Operation{Stage: Provision, Kind: KindWorkspace, Cause: workspaceCause(profile, facts)}, profilePlace(profile, profile.Pos, "workspace"))
	resolved := probes.resolve()
	services.addAll()
	services.markControlled(profile)
	steps.addProcesses()
	probes.addReadiness(resolved)
	steps.addProvisionSteps(order)
	if !request.ProvisionOnly {
		steps.addValidation(request.Only)
	}
	steps.addTeardown()
	shell := steps.shell()
	steps.shareContainers()
	explainCarrying(profile, runner, st, found)
	for _, n := range g.nodes {
		n.modelAddresses, n.commandAddresses = addressesInModel(&n.Operation), addressesInCommand(n.command(), profile.Env)
	}

	plan := settingsOf(profile)
	plan.Runner, plan.Limits, plan.Claims = runner.runner, limits, fixed.list
	plan.Partial = request.Only != nil
	plan.ComposeOverride = services.shareWithCompose(profile, limits)
	if plan.ComposeOverride != "" && runner.answer.inCluster() {
		services.refuseCompose(profile)
	}
	plan.Secrets = secrets.all()
	plan.Variables = variables(profile, plan.Secrets, facts.CallerVariables)
	plan.Addresses = listAddresses(profile, st, g, found)
	plan.Watch.Rules = watchRules(profile, st, found)
	return draft{
		plan: plan, nodes: g.nodes, shell: shell, services: st.access(profile), positions: st.positions,
		keep: request.Keep || request.ProvisionOnly, privateValues: secrets.values, found: *found,
	}
}

// settingsOf returns the part of a plan that follows from the profile alone.
func settingsOf(profile *spec.Profile) Plan {
	watch := profile.Watch
	return Plan{
		Format:     Format,
		Profile:    profile.Name,
		Dir:        profile.Root,
		Workspace:  Workspace(profile.Workspace),
		Env:        assignments(profile.Env),
		PassEnv:    slices.Compact(slices.Sorted(slices.Values(profile.PassEnv))),
		ComposeEnv: composeEnv(profile),
		Pins:       valueOf(profile.Lock).Images,
		Timeout:    profile.Constraints.Timeout,
		Cleanup:    profile.Teardown.Cleanup,
		TTL:        profile.Constraints.TTL,
		MaxTTL:     profile.Constraints.MaxTTL,
		Watch:      Watch{Paths: watch.Paths, Ignore: watch.Ignore, Reset: watch.Reset, Live: watch.Live, Files: profile.Files},
		Warnings:   profile.Warnings,
	}
}

// limitsOf drops what only spells out a default, which must not change a digest.
func limitsOf(profile *spec.Profile) spec.Limits {
	limits := profile.Constraints.Limits
	if !limits.Offline() {
		limits.Network = ""
	}
	if limits.ExecutionMode == "local_only" {
		limits.ExecutionMode = ""
	}
	return limits
}

func workspaceCause(profile *spec.Profile, facts Facts) string {
	if root := profile.Workspace.Root; root != "" {
		return strategyCause(profile, facts) + ", from " + root + " down"
	}
	return strategyCause(profile, facts)
}

func strategyCause(profile *spec.Profile, facts Facts) string {
	switch {
	case profile.Workspace.Strategy == "none":
		return "the repository itself, not a copy"
	case profile.Workspace.Strategy == "git_worktree":
		return "a Git worktree of " + cmp.Or(profile.Workspace.Ref, "HEAD")
	case facts.Reflinks:
		return "a copy-on-write clone of the repository"
	}
	return "a copy of the repository"
}

// claims collects what is fixed in a sandbox, in which only one owner can have each.
type claims struct {
	found *findings
	list  []Claim
	// owners maps each claim, without its owner, to that owner.
	owners map[Claim]string
}

func (c *claims) add(at place, claim Claim) {
	key := Claim{Kind: claim.Kind, Value: claim.Value}
	if other, taken := c.owners[key]; !taken {
		c.owners[key], c.list = claim.Owner, append(c.list, claim)
	} else if other != claim.Owner {
		c.found.refuse(at, fmt.Sprintf("%s and %s both ask for the %s %s", other, claim.Owner, claim.Kind, claim.Value), "give one of them another")
	}
}

func watchRules(profile *spec.Profile, st *stack, found *findings) (list []WatchRule) {
	for _, s := range st.used {
		for _, trigger := range valueOf(s.Develop).Watch {
			if !filepath.IsAbs(trigger.Path) {
				trigger.Path = filepath.Join(st.project.WorkingDir, trigger.Path)
			}
			path, err := filepath.Rel(profile.Root, trigger.Path)
			if err != nil || !profile.Workspace.Holds(filepath.ToSlash(path)) {
				found.note(NoBearing, s.at("develop.watch"), "%s lies outside the repository, where nothing is watched", filepath.Base(trigger.Path))
				continue
			}
			rule := WatchRule{
				Service: s.Name, Action: string(trigger.Action), Path: filepath.ToSlash(path),
				Include: trigger.Include, Ignore: trigger.Ignore, Target: trigger.Target, InitialSync: trigger.InitialSync,
			}
			if len(trigger.Exec.Command) > 0 {
				rule.Exec = new(lowerHook(trigger.Exec))
			}
			list = append(list, rule)
		}
	}
	return list
}
