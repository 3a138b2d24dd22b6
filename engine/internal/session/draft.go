package session

import (
	"context"
	"encoding/json"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Draft is a sandbox that is yet to be made.
type Draft struct {
	Env     *Env
	ID      string
	Plan    *index.Plan
	Secrets Secrets
	Events  *Events
	// ForReuse is set if later runs are meant to take the sandbox up.
	ForReuse bool
}

// Draft gives a plan an id, and reads its secrets. sink may be nil.
func (env *Env) Draft(p *plan.Plan, sink event.Sink) (*Draft, error) {
	secrets, err := env.ReadSecrets(p)
	if err != nil {
		return nil, err
	}
	id := state.NewID()
	return &Draft{Env: env, ID: id, Plan: index.New(p), Secrets: secrets, Events: &Events{Sandbox: id, Mask: secrets.Mask, sink: sink}}, nil
}

// Connect opens the sandbox on its runner, and creates nothing.
func (d *Draft) Connect(ctx context.Context) (runners.Sandbox, error) {
	choice := d.Plan.Runner
	if err := d.Env.Runners.Require(choice); err != nil {
		return nil, err
	}
	to := runners.Connection{Locator: index.Locator(choice), Containers: d.Plan.NeedsContainers()}
	return d.Env.Runners.Open(ctx, choice.Name, to, d.Env.identity(d.ID, d.Secrets))
}

// Record writes the record of what Connect returned. The session owns the sandbox.
func (d *Draft) Record(ctx context.Context, sandbox runners.Sandbox, labels map[string]string) (*Session, error) {
	record := newRecord(d.ID, d.Plan.Plan)
	record.Labels = labels
	if engine := sandbox.Capabilities().Engine; engine != nil {
		record.Endpoint = engine.Endpoint
	}
	stored, err := json.Marshal(d.Plan.Plan)
	if err != nil {
		return nil, err
	}
	record, owner, err := d.Env.Store.Create(ctx, record, stored)
	if err != nil {
		return nil, RecordError(err)
	}
	d.Events.moved(record, "")
	handle := d.Env.Store.Handle(record, owner, d.Events.moved)
	recorded := Recorded{Env: d.Env, ID: d.ID, Handle: handle, Plan: d.Plan, Secrets: d.Secrets, Events: d.Events}
	return recorded.session(ctx, sandbox), nil
}

// RecordError describes a state folder that cannot be written to.
func RecordError(err error) error {
	return fault.Newf("cannot record the sandbox: %v", err).Fixf("Set CUEBOX_STATE_DIR to a folder that you can write to.")
}

func newRecord(id string, p *plan.Plan) state.Record {
	return state.Record{ID: id, Profile: p.Profile, Dir: p.Dir, Runner: p.Runner.Name, Locator: index.Locator(p.Runner)}
}
