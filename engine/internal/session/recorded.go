package session

import (
	"cmp"
	"context"
	"errors"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/egress"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Recorded is a sandbox as it is on record. Whoever makes one closes its Handle.
type Recorded struct {
	Env     *Env
	ID      string
	Handle  *state.Handle
	Plan    *index.Plan
	Secrets Secrets
	Events  *Events
}

// Load reads the sandbox whose id begins with prefix. It does not own it.
func (env *Env) Load(prefix string) (*Recorded, error) {
	id, err := env.Store.Resolve(prefix)
	if err != nil {
		return nil, err
	}
	record, err := env.Store.Read(id)
	if err != nil {
		return nil, err
	}
	p, err := env.StoredPlan(id)
	if err != nil {
		return nil, err
	}
	return env.recorded(record, nil, p, nil), nil
}

// LoadForRemoval reads a sandbox from whichever of its record and its plan can be read. owner and sink may be nil.
func (env *Env) LoadForRemoval(id string, owner *state.Ownership, sink event.Sink) (*Recorded, error) {
	record, err := env.Store.Read(id)
	p, planErr := env.StoredPlan(id)
	if planErr != nil {
		p = &plan.Plan{Profile: record.Profile, Dir: record.Dir, Runner: plan.Runner{Name: cmp.Or(record.Runner, env.Runners.ForMachine())}}
	}
	damage, damaged := errors.AsType[*state.DamagedError](err)
	if damaged {
		record = newRecord(id, p)
		record.State, record.Kept = state.Destroying, true
		_ = env.Store.Replace(record) // The removal goes on without it, and reports when it cannot note its end.
	} else if err != nil {
		return nil, err
	}
	r := env.recorded(record, owner, p, sink)
	if damaged {
		r.Events.Warnf("%s, so the sandbox is removed without its teardown stage", damage.Cause())
	}
	if damaged && planErr != nil {
		r.Events.Warnf("the engine of sandbox %s is not known; any containers, networks and volumes with the label %s=%[1]s stay", id, plan.Label)
	}
	return r, nil
}

func (env *Env) recorded(record state.Record, owner *state.Ownership, p *plan.Plan, sink event.Sink) *Recorded {
	secrets, _ := env.ReadSecrets(p) // what is missing is in Unmasked, and stops only what would show it
	events := &Events{Sandbox: record.ID, Mask: secrets.Mask, sink: sink}
	handle := env.Store.Handle(record, owner, events.moved)
	return &Recorded{Env: env, ID: record.ID, Handle: handle, Plan: index.New(p), Secrets: secrets, Events: events}
}

// HasContainers reports whether the sandbox has, or may have, any.
func (r *Recorded) HasContainers() bool {
	return r.Handle.Record().Endpoint != "" || r.Plan.NeedsContainers()
}

// Open connects to all of the sandbox.
func (r *Recorded) Open(ctx context.Context) (*Session, error) { return r.open(ctx, r.HasContainers()) }

// OpenMachine connects to its processes and files alone, which are within reach when its engine is down.
func (r *Recorded) OpenMachine(ctx context.Context) (*Session, error) { return r.open(ctx, false) }

// ExtendLease tells a cluster of the expiry that record is about to get. It asks no other kind of place.
func (r *Recorded) ExtendLease(ctx context.Context, record state.Record) error {
	if !r.Env.Runners.TraitsOf(record.Runner).InCluster || record.Endpoint == "" {
		return nil
	}
	sandbox, err := r.connect(ctx, record, true)
	if err != nil || sandbox.Capabilities().Lease == nil {
		return err
	}
	return sandbox.Capabilities().Lease.KeepUntil(ctx, record.ExpiresAt)
}

func (r *Recorded) connect(ctx context.Context, record state.Record, containers bool) (runners.Sandbox, error) {
	to := runners.Connection{Locator: record.Locator, Containers: containers}
	return r.Env.Runners.Open(ctx, record.Runner, to, r.Env.identity(r.ID, r.Secrets))
}

func (r *Recorded) open(ctx context.Context, containers bool) (*Session, error) {
	sandbox, err := r.connect(ctx, r.Handle.Record(), containers)
	if err != nil {
		return nil, err
	}
	s := r.session(ctx, sandbox)
	s.Files.local, _ = r.Env.Workspaces.Open(r.ID) // a command that needs the workspace reports the error itself
	return s, nil
}

func (r *Recorded) session(ctx context.Context, sandbox runners.Sandbox) *Session {
	s := &Session{
		Env: r.Env, ID: r.ID, Handle: r.Handle, Plan: r.Plan, Secrets: r.Secrets, Events: r.Events, Sandbox: sandbox,
		Stack: stack.New(ctx, sandbox, r.Env.Store.Scratch(r.ID), r.Secrets.Mask), Egress: egress.NewLog(sandbox.Capabilities().Gateways),
	}
	s.assignContainers()
	s.Files = &Files{
		env: r.Env, id: r.ID, handle: r.Handle, events: r.Events, sandbox: sandbox,
		images: s.Images, above: r.Plan.Workspace.Root, inPlace: r.Plan.Workspace.Strategy == workspace.None,
	}
	return s
}
