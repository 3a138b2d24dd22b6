package policy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/internal/environ"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/spec"
)

// Set is all of the operator's policies. They are read anew for each use, so that a change also binds a program that is running.
type Set struct {
	Files  []string
	Caller environ.Caller
}

func (set Set) load(ctx context.Context) ([]*Policy, error) {
	var policies []*Policy
	for _, file := range set.Files {
		policy, err := Load(ctx, file, set.Caller)
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

// Bound holds a profile to every policy. Each judges the profile as it is written, so that
// one policy's value is not taken for a request that another forbids. With audit, only they limit the outside names.
func (set Set) Bound(ctx context.Context, profile *spec.Profile, audit bool) (*spec.Profile, error) {
	policies, err := set.load(ctx)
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
		return audited(bounded, policies)
	}
	return bounded, all.Err()
}

// Admit returns the plan of a sandbox that exists already, held to the policies of today.
func (set Set) Admit(ctx context.Context, id string, p *index.Plan) (*index.Plan, error) {
	policies, err := set.load(ctx)
	if err != nil {
		return nil, err
	}
	admitted := *p.Plan
	for _, policy := range policies {
		if admitted.Limits, err = policy.Admit(id, admitted.Limits); err != nil {
			return nil, err
		}
		if err := policy.admitVariables(id, p.PassEnv, p.StepSecrets(), p.Dir); err != nil {
			return nil, err
		}
	}
	return index.New(&admitted), nil
}

// MaxTTL returns the least of a plan's own and the policies'.
func (set Set) MaxTTL(ctx context.Context, own time.Duration) (time.Duration, error) {
	policies, err := set.load(ctx)
	for _, policy := range policies {
		own = min(own, cmp.Or(policy.Constraints.MaxTTL, own))
	}
	return own, err
}
