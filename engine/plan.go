package engine

import (
	"context"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/seed"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Plan observes the machine and plans a profile that is about to run. To get an
// answer it may start Podman's service.
func (e *Engine) Plan(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	return observeAndPlan(ctx, e.env, profile, request, false)
}

// Preview is [Engine.Plan] for a plan that is only to be read: it starts and
// creates nothing, and also names the links that leave the repository.
func (e *Engine) Preview(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	p, err := observeAndPlan(ctx, e.env, profile, request, true)
	if err != nil {
		return nil, err
	}
	p.Seeded = seed.Forecast(ctx, e.env, index.New(p))
	links, err := workspace.OutsideLinks(ctx, session.WorkspaceOptions(p))
	for _, link := range links {
		p.Notes = append(p.Notes, plan.Note{Kind: plan.Outside, Subject: link.Path, Text: "a link to " + link.Target})
	}
	return p, err
}

// Check plans a profile without asking any runner, for the sake of its mistakes and warnings.
func (e *Engine) Check(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
	profile, err := e.env.Policies.Bound(ctx, profile, request.AuditHosts)
	if err != nil {
		return nil, err
	}
	return planWith(ctx, e.env, profile, request, plan.Facts{})
}

func planWith(ctx context.Context, env *session.Env, profile *spec.Profile, request plan.Request, facts plan.Facts) (*plan.Plan, error) {
	facts.Known, facts.RealPath = env.Runners.Traits(), pathutil.Real
	p, err := plan.New(profile, request, facts)
	if err == nil {
		err = env.Checker.CheckPlan(ctx, index.New(p))
	}
	if err == nil {
		err = suite.CheckFiles(p)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// observeAndPlan starts nothing if passive is set.
func observeAndPlan(ctx context.Context, env *session.Env, profile *spec.Profile, request plan.Request, passive bool) (*plan.Plan, error) {
	profile, err := env.Policies.Bound(ctx, profile, request.AuditHosts)
	if err != nil {
		return nil, err
	}
	facts, err := observe(ctx, env, profile, request, passive)
	if err != nil {
		return nil, err
	}
	p, err := planWith(ctx, env, profile, request, facts)
	if err != nil {
		return nil, err
	}
	if !passive && p.Runner.Provisional && p.Limits.LeavesHost() {
		return nil, p.Runner.Refusal(profile)
	}
	if err := workspace.Validate(ctx, session.WorkspaceOptions(p)); err != nil {
		return nil, spec.Problems{{Pos: profile.Pos, Field: "workspace", Message: err.Error()}}
	}
	return p, nil
}

func observe(ctx context.Context, env *session.Env, profile *spec.Profile, request plan.Request, passive bool) (plan.Facts, error) {
	answers, err := plan.Ask(profile, request, env.Runners.Traits(), func(runner runners.Traits, to runners.Connection) plan.RunnerFacts {
		to.Passive = passive
		return env.Runners.Observe(ctx, runner.Name, to, profile.Constraints.Isolates())
	})
	if err != nil {
		return plan.Facts{}, err
	}
	facts := plan.Facts{Runners: answers, CallerVariables: env.Caller.Names(), Reflinks: workspace.Reflinks(profile.Root, env.Store.Root)}
	return facts, context.Cause(ctx)
}
