package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/hostpath"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Plan observes the machine and plans a profile that is about to run. To get an
// answer it may start Podman's service.
func (e *Engine) Plan(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	return e.plan(ctx, profile, request, false)
}

// Preview is [Engine.Plan] for a plan that is only to be read: it starts and
// creates nothing, and also names the links that leave the repository.
func (e *Engine) Preview(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	p, err := e.plan(ctx, profile, request, true)
	if err != nil {
		return nil, err
	}
	links, err := workspace.OutsideLinks(ctx, workspaceOptions(p))
	for _, link := range links {
		p.Notes = append(p.Notes, plan.Note{Kind: plan.Outside, Subject: link.Path, Text: "a link to " + link.Target})
	}
	return p, err
}

// Check plans a profile without asking any runner, for the sake of its mistakes and warnings.
func (e *Engine) Check(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	profile, err := e.bound(ctx, profile)
	if err != nil {
		return nil, err
	}
	return e.planWith(ctx, profile, request, plan.Facts{})
}

func (e *Engine) planWith(ctx context.Context, profile *spec.Profile, request plan.Request, facts plan.Facts) (*plan.Plan, error) {
	facts.RealPath = hostpath.Real
	p, err := plan.New(profile, request, facts)
	if err == nil {
		err = e.vetPlan(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (e *Engine) plan(ctx context.Context, profile *spec.Profile, request plan.Request, passive bool) (*plan.Plan, error) {
	profile, err := e.bound(ctx, profile)
	if err != nil {
		return nil, err
	}
	facts, err := e.observe(ctx, profile, request, passive)
	if err != nil {
		return nil, err
	}
	p, err := e.planWith(ctx, profile, request, facts)
	if err != nil {
		return nil, err
	}
	if !passive && p.Runner.Provisional && p.Limits.LeavesHost() {
		return nil, p.Runner.Refusal(profile)
	}
	if err := workspace.Validate(ctx, workspaceOptions(p)); err != nil {
		return nil, spec.Problems{{Pos: profile.Pos, Field: "workspace", Message: err.Error()}}
	}
	return p, nil
}

func (e *Engine) observe(ctx context.Context, profile *spec.Profile, request plan.Request, passive bool) (plan.Facts, error) {
	answers, err := plan.Survey(profile, request, func(runner string, needsEngine bool) plan.RunnerFacts {
		target := Target{Runner: runner, Host: cmp.Or(request.Host, profile.Host), Passive: passive}
		if runner == "wsl2" {
			target.Distro, target.User = profile.WSL2.Distro, profile.WSL2.User
		}
		return e.observeRunner(ctx, target, needsEngine, profile.Constraints.Isolates())
	})
	if err != nil {
		return plan.Facts{}, err
	}
	facts := plan.Facts{Runners: answers, Reflinks: workspace.Reflinks(profile.Root, e.config.StateDir)}
	for _, variable := range e.config.Environ {
		name, _, _ := strings.Cut(variable, "=")
		facts.CallerVariables = append(facts.CallerVariables, name)
	}
	return facts, context.Cause(ctx)
}

func (e *Engine) observeRunner(ctx context.Context, target Target, needsEngine, confines bool) plan.RunnerFacts {
	facts := plan.RunnerFacts{Name: target.Runner}
	host, err := e.host(ctx, target)
	if err == nil {
		facts.Host = host.Info()
	}
	if err == nil && (isEngine(target.Runner) || needsEngine) {
		var containers runners.Containers
		if containers, err = e.containers(ctx, host, target); err == nil {
			facts.Engine = new(containers.Info())
		}
	}
	if err == nil && confines {
		facts.Confinement = confinementOf(ctx, host)
	}
	if unavailable, ok := errors.AsType[*runners.UnavailableError](err); ok {
		facts.Unavailable = unavailable
	} else if err != nil {
		facts.Unavailable = &runners.UnavailableError{Reason: err.Error()}
	}
	return facts
}

func isEngine(runner string) bool { return runner == "podman" || runner == "docker" }

// Examine tells whether a runner works here, and what it offers.
func (e *Engine) Examine(ctx context.Context, target Target) plan.RunnerFacts {
	return e.observeRunner(ctx, target, false, false)
}
