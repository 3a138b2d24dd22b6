package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Sandbox is what is on record of a sandbox.
type Sandbox struct {
	ID string `json:"sandbox_id"`
	// State is requested, provisioning, ready, active, expired, failed, destroying or destroyed.
	// [Engine.Verify] may make it unknown, and then says why in Problem.
	State   string `json:"state"`
	Problem string `json:"problem,omitempty"`
	Profile string `json:"profile"`
	Dir     string `json:"dir"`
	Runner  string `json:"runner"`
	Host    string `json:"host,omitempty"`
	// Project is its Compose project name.
	Project string            `json:"project"`
	Labels  map[string]string `json:"labels,omitempty"`
	// Kept is set if it outlives the program that made it.
	Kept      bool      `json:"kept"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	ReadyAt   time.Time `json:"ready_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Workspace is a path on its host, and Addresses maps its CUEBOX_ADDR_* variables to their values there.
	Workspace string            `json:"workspace,omitempty"`
	Addresses map[string]string `json:"addresses,omitempty"`
	// Services names what [Engine.Exec] can run a command in. [Engine.Sandbox] alone fills it in.
	Services []string `json:"services,omitempty"`
	Logs     string   `json:"logs"`
	// Journal holds its applies and rollbacks, oldest first.
	Journal []JournalEntry `json:"journal,omitempty"`
	// Patch holds the changes that were never applied, once the sandbox is destroyed.
	Patch string `json:"patch,omitempty"`
}

// JournalEntry is one apply or rollback.
type JournalEntry struct {
	// Action is "apply" or "rollback".
	Action string    `json:"action"`
	Began  time.Time `json:"began"`
	// Ended is zero if it was cut short, and Error is empty if it succeeded.
	Ended time.Time `json:"ended,omitzero"`
	Error string    `json:"error,omitempty"`
}

func describeSandbox(store state.Store, r state.Record) Sandbox {
	if r.Lapsed() && r.State != state.Destroying {
		r.State = state.Expired
	}
	var journal []JournalEntry
	for _, entry := range r.Journal {
		journal = append(journal, JournalEntry(entry))
	}
	return Sandbox{
		ID: r.ID, State: string(r.State), Profile: r.Profile, Dir: r.Dir, Runner: r.Runner, Host: r.Host,
		Project: runners.ProjectName(r.ID), Labels: r.Labels, Kept: r.Kept,
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ReadyAt: r.ReadyAt, ExpiresAt: r.ExpiresAt,
		Workspace: r.Workspace, Addresses: r.Addresses, Logs: store.Logs(r.ID), Journal: journal, Patch: r.Patch,
	}
}

func describeSandboxes(store state.Store, records []state.Record) []Sandbox {
	sandboxes := []Sandbox{}
	for _, record := range records {
		sandboxes = append(sandboxes, describeSandbox(store, record))
	}
	return sandboxes
}

// Sandboxes returns the sandboxes that exist, oldest first, and with destroyed those
// that did. It returns all that it could read even with an error, which names the others.
func (e *Engine) Sandboxes(destroyed bool) ([]Sandbox, error) {
	list := e.env.Store.Live
	if destroyed {
		list = e.env.Store.IDs
	}
	ids, err := list()
	sandboxes := []Sandbox{}
	for _, id := range ids {
		switch record, readErr := e.env.Store.Read(id); {
		case errors.Is(readErr, state.ErrUnknown): // being made or forgotten just now
		case readErr != nil:
			err = errors.Join(err, readErr)
		case destroyed || record.State != state.Destroyed:
			sandboxes = append(sandboxes, describeSandbox(e.env.Store, record))
		}
	}
	slices.SortFunc(sandboxes, func(a, b Sandbox) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return sandboxes, err
}

// Sandbox returns one sandbox. Here and in every other method, a prefix of the id is enough.
func (e *Engine) Sandbox(id string) (Sandbox, error) {
	id, err := e.env.Store.Resolve(id)
	if err != nil {
		return Sandbox{}, err
	}
	record, err := e.env.Store.Read(id)
	described := describeSandbox(e.env.Store, record)
	if p, err := e.env.StoredPlan(id); err == nil { // the record stands without it
		described.Services = index.New(p).Services()
	}
	return described, err
}

// PlanOf returns the plan that a sandbox was made from.
func (e *Engine) PlanOf(id string) (*plan.Plan, error) {
	id, err := e.env.Store.Resolve(id)
	if err != nil {
		return nil, err
	}
	return e.env.StoredPlan(id)
}

// Extend adds to the time that a kept sandbox has left, within its max_ttl.
func (e *Engine) Extend(ctx context.Context, id string, by time.Duration) (Sandbox, error) {
	recorded, err := e.env.Load(id)
	if err != nil {
		return Sandbox{}, err
	}
	maxTTL, err := e.env.Policies.MaxTTL(ctx, recorded.Plan.MaxTTL)
	if err != nil {
		return Sandbox{}, err
	}
	err = recorded.Handle.Update(ctx, func(r *state.Record) error {
		if err := r.Require("be extended", state.Ready, state.Active, state.Failed); err != nil {
			return err
		} else if !r.Kept {
			return state.InUse(r.ID)
		}
		if now := time.Now().UTC(); r.ExpiresAt.Before(now) {
			r.ExpiresAt = now
		}
		if left := r.CreatedAt.Add(maxTTL).Sub(r.ExpiresAt); by > left {
			return spec.Problems{{
				Field:   "constraints.max_ttl",
				Message: fmt.Sprintf("sandbox %s may live at most %s in total", r.ID, maxTTL),
				Fix:     fmt.Sprintf("At most %s can be added.", max(0, left).Truncate(time.Second)),
			}}
		}
		r.ExpiresAt = r.ExpiresAt.Add(by)
		return recorded.ExtendLease(ctx, *r)
	})
	return describeSandbox(e.env.Store, recorded.Handle.Record()), err
}
