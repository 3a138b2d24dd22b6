package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// Down runs a kept sandbox's teardown steps and removes it. One that is gone already is no error.
func (e *Engine) Down(ctx context.Context, id string, options Options) error {
	id, err := e.store.Resolve(id)
	if err != nil {
		return err
	}
	s, err := e.salvage(id, options)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.own(ctx); err != nil {
		return err
	}
	return s.dispose(ctx)
}

// salvage loads a sandbox that is to be removed, from whichever of its record and its plan can be read.
func (e *Engine) salvage(id string, options Options) (*sandbox, error) {
	record, err := e.store.Read(id)
	p, planErr := e.storedPlan(id)
	if planErr != nil {
		p = &plan.Plan{Profile: record.Profile, Dir: record.Dir, Runner: plan.Runner{Name: cmp.Or(record.Runner, "local")}}
	}
	_, damaged := errors.AsType[*state.DamagedError](err)
	if damaged {
		record = newRecord(id, p, nil)
		record.State, record.Kept = state.Destroying, true
		err = e.store.Replace(record)
	}
	if err != nil {
		return nil, err
	}
	s := e.revive(record, p, options)
	if damaged && planErr != nil {
		s.warnf("nothing tells which engine sandbox %s used; any containers, networks and volumes with the label %s=%[1]s stay", id, plan.Label)
	}
	return s, nil
}

// dispose removes a recorded sandbox that this process owns. An orphan's teardown
// steps are left out: nobody waits for them, and its ports must soon be free.
func (s *sandbox) dispose(ctx context.Context) error {
	if s.record.State == state.Destroyed {
		return nil
	}
	orderly := s.record.Kept && s.record.State != state.Destroying && includes(s.plan, plan.KindRemove)
	if hasLapsed(s.record) && s.record.State != state.Destroying && s.record.State != state.Expired {
		if err := s.move(ctx, state.Expired); err != nil {
			return err
		}
	}
	if err := s.reconnect(ctx); err != nil {
		if s.stack != nil {
			_ = s.stack.Host.Clear(ctx, s.id) // at least its processes
		}
		return s.unfinished(err)
	}
	if !orderly {
		ctx, cancel := context.WithTimeout(ctx, removalTimeout)
		defer cancel()
		if err := s.move(ctx, state.Destroying); err != nil {
			return err
		}
		return s.destroy(ctx)
	}
	s.stack.Adopt(ctx, s.recordedMembers())
	return s.endOrderly(ctx)
}

// endOrderly runs the teardown stage by itself. It is no run, so it tells of no result.
func (s *sandbox) endOrderly(ctx context.Context) error {
	operations := slices.DeleteFunc(slices.Clone(s.plan.Operations), func(op plan.Operation) bool { return op.Stage != plan.Teardown })
	withoutSteps := s.record.TeardownRan
	if err := s.admit(ctx); err != nil && !withoutSteps {
		s.warnf("the teardown steps are left out: %v", err)
		withoutSteps = true
	}
	if withoutSteps {
		operations = slices.DeleteFunc(operations, func(op plan.Operation) bool { return op.Kind == plan.KindStep })
	}
	r := s.newRound(operations)
	r.tearDown(ctx, false)
	var errs []error
	for _, failure := range r.result.Failures {
		errs = append(errs, &fault.Error{Failure: failure})
	}
	return errors.Join(errs...)
}

// recordedMembers returns what the plan starts.
func (s *sandbox) recordedMembers() []stack.Recorded {
	var members []stack.Recorded
	for _, op := range s.plan.Operations {
		if op.Start != nil {
			members = append(members, stack.Recorded{Name: op.Name, Container: s.named(op.Start.Container)})
		} else if op.Process != nil {
			members = append(members, stack.Recorded{Name: op.Name})
		}
	}
	return members
}
