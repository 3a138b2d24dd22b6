package session

import (
	"context"
	"encoding/json"
	"time"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/cuebox/cuebox/engine/internal/egress"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Session is a recorded sandbox with its runner open. No field is ever nil.
type Session struct {
	Env    *Env
	ID     string
	Handle *state.Handle
	// Plan changes only while no operation runs.
	Plan    *index.Plan
	Secrets Secrets
	Events  *Events
	Sandbox runners.Sandbox
	Stack   *stack.Stack
	Files   *Files
	Egress  *egress.Log

	// hadBuilds is set if an earlier plan of this sandbox built an image.
	hadBuilds bool
}

// Close lets go of the sandbox, and leaves it as it is.
func (s *Session) Close() {
	s.Stack.Close()
	s.Handle.Close()
}

// Host describes the machine that runs the sandbox's host steps.
func (s *Session) Host() runners.HostInfo { return s.Sandbox.Capabilities().Host }

// HasEngine reports whether the session reaches containers.
func (s *Session) HasEngine() bool { return s.Sandbox.Capabilities().Engine != nil }

// ReplacePlan stores a new plan for the same sandbox.
func (s *Session) ReplacePlan(next *plan.Plan) error {
	stored, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := s.Env.Store.WritePlan(s.ID, stored); err != nil {
		return err
	}
	s.hadBuilds = s.hadBuilds || s.Plan.Has(plan.KindBuild)
	s.Plan = index.New(next)
	s.assignContainers()
	return nil
}

// assignContainers tells the log of hosts which service each container is.
func (s *Session) assignContainers() {
	for _, op := range s.Plan.Of(plan.KindStart) {
		s.Egress.Assign(op.Name, s.Named(op.Start.Container))
		for _, hook := range op.Start.Before {
			s.Egress.Assign(op.Name, s.Named(hook.Container.Name))
		}
	}
}

// ApplyPolicies holds the sandbox to the operator's policies as they are now.
func (s *Session) ApplyPolicies(ctx context.Context) error {
	bounded, err := s.Env.Policies.Admit(ctx, s.ID, s.Plan)
	if err == nil {
		s.Plan = bounded
	}
	return err
}

// AdoptServices takes in the services and processes that another program started.
func (s *Session) AdoptServices(ctx context.Context) {
	for _, op := range s.Plan.Of(plan.KindStart) {
		s.Stack.Adopt(ctx, op.Name, s.Named(op.Start.Container))
	}
	for _, op := range s.Plan.Of(plan.KindProcess) {
		s.Stack.Processes.Adopt(ctx, op.Name)
	}
}

// KeepUntil tells a place that cleans up by itself how long the sandbox is to stay.
// The error is [runners.ErrNotFound] if such a place has nothing of it.
func (s *Session) KeepUntil(ctx context.Context, end time.Time) error {
	if lease := s.Sandbox.Capabilities().Lease; lease != nil {
		return lease.KeepUntil(ctx, end)
	}
	return nil
}

// Images returns the images that the sandbox's containers are made from.
func (s *Session) Images() []string { return symbol.Rewrite(s.Plan.Images(), s.Named) }

// Destroy removes everything of a sandbox that is in the state destroying. It goes by
// labels and by the record, never by memory, so any process can do it, any number of times.
func (s *Session) Destroy(ctx context.Context) error {
	s.Stack.Close()
	planLost := len(s.Plan.Operations) == 0
	cleanup := runners.Cleanup{Images: s.Images(), Built: s.hadBuilds || s.Plan.Has(plan.KindBuild) || s.Plan.ComposeOverride != "" || planLost, Files: s.Files.remove}
	if err := s.Sandbox.Destroy(ctx, cleanup); err != nil {
		_ = s.Handle.Move(ctx, state.Failed) // it stays live either way, for the next try
		return s.Env.RemovalError(s.Handle.Record(), err)
	}
	if err := robustio.RemoveAll(s.Env.Store.Scratch(s.ID)); err != nil {
		return err
	}
	return s.Handle.Move(ctx, state.Destroyed)
}

// StopMachine ends the processes of a sandbox whose engine is down. Its files stay here for the removal that is to come.
func (s *Session) StopMachine(ctx context.Context) error {
	return s.Sandbox.Destroy(ctx, runners.Cleanup{Files: s.Files.PullReadable})
}
