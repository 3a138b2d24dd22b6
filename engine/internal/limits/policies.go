package limits

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/internal/ceiling"
	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/spec"
)

// Policies is the operator's. They are read anew for each use, so that a change binds a program that runs on.
type Policies struct {
	Files  []string
	Caller environ.Caller
}

func (ps Policies) load(ctx context.Context) ([]*ceiling.Policy, error) {
	var policies []*ceiling.Policy
	for _, file := range ps.Files {
		policy, err := ceiling.Load(ctx, file, ps.Caller)
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

// Bound holds a profile to every policy. Each judges the profile as it is written, so that
// one policy's value is not taken for a request that another forbids. With audit, only they limit the outside names.
func (ps Policies) Bound(ctx context.Context, profile *spec.Profile, audit bool) (*spec.Profile, error) {
	policies, err := ps.load(ctx)
	if err != nil {
		return nil, err
	}
	var all spec.Problems
	bounded := profile
	for _, policy := range policies {
		_, err := policy.Bound(profile)
		problems, _ := errors.AsType[spec.Problems](err)
		all = append(all, problems...)
		bounded, _ = policy.Bound(bounded) // it takes the tighter value, whatever it reports
	}
	if audit && len(all) == 0 {
		return ceiling.Audited(bounded, policies)
	}
	return bounded, all.Err()
}

// Admit returns the plan of a sandbox that exists already, held to the policies of today.
func (ps Policies) Admit(ctx context.Context, id string, p *index.Plan) (*index.Plan, error) {
	policies, err := ps.load(ctx)
	if err != nil {
		return nil, err
	}
	admitted := *p.Plan
	for _, policy := range policies {
		if admitted.Limits, err = policy.Admit(id, admitted.Limits); err != nil {
			return nil, err
		}
		if err := policy.AdmitVariables(id, p.PassEnv, p.StepSecrets(), p.Dir); err != nil {
			return nil, err
		}
	}
	return index.New(&admitted), nil
}

// MaxTTL returns the least of a plan's own and the policies'.
func (ps Policies) MaxTTL(ctx context.Context, own time.Duration) (time.Duration, error) {
	policies, err := ps.load(ctx)
	for _, policy := range policies {
		own = min(own, cmp.Or(policy.Constraints.MaxTTL, own))
	}
	return own, err
}
