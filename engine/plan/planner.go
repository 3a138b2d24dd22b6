package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// planner holds a plan while it is being made. It goes on after a mistake, so as to report them all.
type planner struct {
	profile  *spec.Profile
	facts    Facts
	traits   runners.Traits
	host     runners.HostInfo
	enforces runners.Enforcement

	plan     Plan
	problems spec.Problems
	graph    graph
	stack    stack
	// shell stands for the commands that a kept sandbox is given, if they run in a container.
	shell  *node
	isStep map[string]bool
	// probes holds the profile's, by name.
	probes map[string]spec.Probe
	// claimants maps each claim, without its owner, to that owner.
	claimants map[Claim]string
	// early holds the operations that builds, services and processes wait for.
	early []string
	// said holds the notes and problems so far: replicas and one-offs come across the same ones again.
	said struct {
		notes    map[Note]bool
		problems map[spec.Problem]bool
	}
}

// New plans a run of profile. Its error is a [spec.Problems] that holds every mistake found.
func New(profile *spec.Profile, request Request, facts Facts) (*Plan, error) {
	p := newPlanner(profile, facts)
	p.chooseRunner(request)
	p.addWorkspace()
	p.selectServices()
	p.resolvePorts()
	p.detachProbes()
	probes := p.resolveProbes()

	order := p.orderProvision()
	p.addServices()
	p.addProcesses()
	p.addReadiness(probes)
	p.addProvisionSteps(order)
	if !request.ProvisionOnly {
		p.addSteps(Validate, profile.Validate)
	}
	p.addTeardown()
	p.addShell()

	p.listAddresses()
	p.checkAddressUses()
	p.constrain(request)
	p.shareContainers()
	p.describeHolds()
	p.describeEnvironment()
	p.describeWatch()
	p.sortOperations()
	if len(p.problems) > 0 {
		slices.SortStableFunc(p.problems, func(a, b spec.Problem) int {
			return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line))
		})
		return nil, p.problems
	}
	return p.finish(request)
}

func newPlanner(profile *spec.Profile, facts Facts) *planner {
	p := &planner{
		profile:   profile,
		facts:     facts,
		graph:     graph{byID: map[string]*node{}},
		isStep:    map[string]bool{},
		probes:    map[string]spec.Probe{},
		claimants: map[Claim]string{},
		plan: Plan{
			Format:    Format,
			Profile:   profile.Name,
			Dir:       profile.Root,
			Workspace: Workspace(profile.Workspace),
			Pins:      valueOf(profile.Lock).Images,
			Timeout:   profile.Constraints.Timeout,
			Cleanup:   profile.Teardown.Cleanup,
			TTL:       profile.Constraints.TTL,
			MaxTTL:    profile.Constraints.MaxTTL,
			Limits:    limitsOf(profile),
			Warnings:  slices.Clone(profile.Warnings),
		},
	}
	p.said.notes, p.said.problems = map[Note]bool{}, map[spec.Problem]bool{}
	for _, step := range allSteps(profile) {
		p.isStep[step.Name] = true
	}
	for _, probe := range profile.Provision.Ready {
		p.probes[probe.Name] = probe
	}
	return p
}

func (p *planner) addWorkspace() {
	cause := "a copy of the repository"
	switch workspace := p.profile.Workspace; {
	case workspace.Strategy == "none":
		cause = "the repository itself, not a copy"
	case workspace.Strategy == "git_worktree":
		cause = "a Git worktree of " + cmp.Or(workspace.Ref, "HEAD")
	case p.facts.Reflinks:
		cause = "a copy-on-write clone of the repository"
	}
	p.graph.add(Operation{Stage: Provision, Kind: KindWorkspace, Cause: cause}, p.place(p.profile.Pos, "workspace"))
}

func (p *planner) finish(request Request) (*Plan, error) {
	slices.SortFunc(p.plan.Claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Value, b.Value))
	})
	slices.SortStableFunc(p.plan.Notes, func(a, b Note) int { return cmp.Compare(a.Subject, b.Subject) })
	plan, err := withProjectName(&p.plan)
	if err != nil {
		return nil, err
	}
	for i, secret := range plan.Secrets {
		if value, ok := privateValue(p.profile, secret.Env); ok && secret.Private {
			plan.Secrets[i].Value = &value
		}
	}
	plan.seal()
	if request.Keep || request.ProvisionOnly {
		plan.Cleanup = "never"
	}
	return plan, nil
}

// withProjectName returns a copy of plan that shares no memory with the profile, and
// has the sandbox's project name wherever Compose interpolated its stand-in.
func withProjectName(plan *Plan) (*Plan, error) {
	if _, err := json.Marshal(plan); err != nil {
		return nil, spec.Problems{{Message: "the profile holds a value that cannot be stored: " + err.Error()}}
	}
	named := symbol.Rewrite(*plan, func(text string) string { return strings.ReplaceAll(text, spec.ProjectSymbol, Project) })
	named.Dir = plan.Dir
	return &named, nil
}

// place is where something is written.
type place struct {
	pos   spec.Position
	field string
}

// place locates a field of the profile.
func (p *planner) place(pos spec.Position, field string) place {
	return place{pos, "profiles." + p.profile.Name + "." + field}
}

func (p *planner) refuse(at place, message, fix string) {
	p.problems = p.sayOnce(p.problems, at, message, fix)
}

func (p *planner) warn(at place, message, fix string) {
	p.plan.Warnings = p.sayOnce(p.plan.Warnings, at, message, fix)
}

func (p *planner) sayOnce(list []spec.Problem, at place, message, fix string) []spec.Problem {
	problem := spec.Problem{Pos: at.pos, Field: at.field, Message: message, Fix: fix}
	if p.said.problems[problem] {
		return list
	}
	p.said.problems[problem] = true
	return append(list, problem)
}

func (p *planner) note(kind NoteKind, at place, format string, args ...any) {
	note := Note{Kind: kind, Subject: at.field, Text: fmt.Sprintf(format, args...)}
	if !p.said.notes[note] {
		p.said.notes[note] = true
		p.plan.Notes = append(p.plan.Notes, note)
	}
}

// claim reserves something fixed for the sandbox, in which only one owner can have it.
func (p *planner) claim(at place, claim Claim) {
	key := Claim{Kind: claim.Kind, Value: claim.Value}
	if other, taken := p.claimants[key]; !taken {
		p.claimants[key], p.plan.Claims = claim.Owner, append(p.plan.Claims, claim)
	} else if other != claim.Owner {
		p.refuse(at, fmt.Sprintf("%s and %s both ask for the %s %s", other, claim.Owner, claim.Kind, claim.Value), "give one of them another")
	}
}

func sortedKeys[M ~map[string]V, V any](m M) []string {
	return slices.Sorted(maps.Keys(m))
}

// valueOf returns what an optional key holds, or zero if it is not written.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
