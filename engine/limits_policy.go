package engine

import (
	"context"
	"errors"

	"github.com/cuebox/cuebox/engine/internal/ceiling"
	"github.com/cuebox/cuebox/spec"
)

// policies reads the operator's policies anew, so that a change binds a program that runs on.
func (e *Engine) policies(ctx context.Context) ([]*ceiling.Policy, error) {
	var policies []*ceiling.Policy
	for _, file := range e.config.Policies {
		policy, err := ceiling.Load(ctx, file, e.config.Environ)
		if err != nil {
			return nil, err
		}
		policies = append(policies, policy)
	}
	return policies, nil
}

// bound holds a profile to every policy. Each judges the profile as it is written, so that
// one policy's value is not taken for a request that another forbids.
func (e *Engine) bound(ctx context.Context, profile *spec.Profile) (*spec.Profile, error) {
	policies, err := e.policies(ctx)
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
	return bounded, all.Err()
}

// admit holds a sandbox that exists already to the policies of today.
func (s *sandbox) admit(ctx context.Context) error {
	policies, err := s.policies(ctx)
	if err != nil {
		return err
	}
	admitted := *s.plan
	for _, policy := range policies {
		if admitted.Limits, err = policy.Admit(s.id, admitted.Limits); err != nil {
			return err
		}
		if err := policy.AdmitVariables(s.id, admitted.PassEnv, stepSecrets(s.plan), s.plan.Dir); err != nil {
			return err
		}
	}
	s.plan = &admitted
	return nil
}
