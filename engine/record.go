package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

func newRecord(id string, p *plan.Plan, labels map[string]string) state.Record {
	runner := p.Runner
	return state.Record{ID: id, Profile: p.Profile, Dir: p.Dir, Runner: runner.Name, Host: runner.Host, Distro: runner.Distro, User: runner.User, Labels: labels}
}

func targetOf(r state.Record) Target {
	return Target{Runner: r.Runner, Host: r.Host, Distro: r.Distro, User: r.User, Endpoint: r.Endpoint}
}

// load returns a recorded sandbox, not yet connected to its runner.
func (e *Engine) load(prefix string) (*sandbox, error) {
	id, err := e.store.Resolve(prefix)
	if err != nil {
		return nil, err
	}
	record, err := e.store.Read(id)
	if err != nil {
		return nil, err
	}
	p, err := e.storedPlan(id)
	if err != nil {
		return nil, err
	}
	return e.revive(record, p, Options{}), nil
}

func (e *Engine) storedPlan(id string) (*plan.Plan, error) {
	stored, err := e.store.ReadPlan(id)
	if err != nil {
		return nil, err
	}
	return plan.Decode(stored)
}

func (e *Engine) revive(record state.Record, p *plan.Plan, options Options) *sandbox {
	s := e.newSandbox(record.ID, p, options)
	s.record = record
	_ = s.readSecrets()
	for _, secret := range p.Secrets {
		if _, err := e.secret(secret, p.Dir); err != nil && !secret.Private {
			s.unmasked = append(s.unmasked, spec.Problem{Field: "secrets." + secret.Name, Message: "it cannot be masked: " + err.Error()})
		}
	}
	if opened, err := e.workspaces.Open(record.ID); err == nil {
		s.workspace = opened
	}
	return s
}

func (s *sandbox) current() state.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record
}

// update changes the stored record, adding what this process has learnt, and tells of a new state.
func (s *sandbox) update(ctx context.Context, change func(*state.Record) error) error {
	known := s.current()
	var from state.State
	record, err := s.store.Update(context.WithoutCancel(ctx), s.id, func(r *state.Record) error {
		from = r.State
		if s.owner != nil {
			r.Workspace, r.Addresses = known.Workspace, known.Addresses
		}
		return change(r)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.record = record
	s.mu.Unlock()
	if record.State != from {
		s.emit(event.Moved{Profile: record.Profile, From: string(from), To: string(record.State)})
	}
	return nil
}

func (s *sandbox) move(ctx context.Context, to state.State) error {
	return s.update(ctx, func(r *state.Record) error {
		if to == state.Ready && r.ReadyAt.IsZero() {
			r.ReadyAt = time.Now().UTC()
		}
		return r.MoveTo(to)
	})
}

// own takes a recorded sandbox. It outwaits a removal, but not a run.
func (s *sandbox) own(ctx context.Context) error {
	for deadline := time.Now().Add(removalTimeout); ; {
		owner, err := s.store.Own(ctx, s.id, time.Second)
		if record, readErr := s.store.Read(s.id); readErr == nil {
			s.record = record
		}
		busy := s.record.Kept || s.record.State == state.Destroying
		if !errors.Is(err, state.ErrOwned) {
			s.owner = owner
			return err
		} else if !busy || time.Now().After(deadline) {
			return inUse(s.id)
		}
	}
}

func inUse(id string) error {
	return fmt.Errorf("sandbox %s is %w, which removes it when it ends or is interrupted", id, ErrInUse)
}
