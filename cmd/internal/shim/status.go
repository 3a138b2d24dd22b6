package shim

import (
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine"
)

// Status is a sandbox as `sandboxer` prints it. What is not known is null.
type Status struct {
	ID           string       `json:"sandbox_id"`
	Profile      string       `json:"profile_id"`
	Repo         string       `json:"repo"`
	State        string       `json:"state"`
	Consumer     Consumer     `json:"consumer"`
	TTL          *string      `json:"ttl"`
	CreatedAt    time.Time    `json:"created_at"`
	ReadyAt      *time.Time   `json:"ready_at"`
	ExpiresAt    *time.Time   `json:"expires_at"`
	UpdatedAt    time.Time    `json:"updated_at"`
	Reachability reachability `json:"reachability"`
	// Action is what a sweep did: dry-run, destroyed or failed.
	Action string `json:"action,omitempty"`
}

type reachability struct {
	SSH       *string           `json:"ssh"`
	RemoteDir *string           `json:"remote_dir"`
	Project   string            `json:"compose_project"`
	Addresses map[string]string `json:"addresses,omitempty"`
}

// Get returns one sandbox, also a destroyed one.
func (s Sandboxer) Get(id string) (Status, error) {
	sandbox, err := s.Engine.Sandbox(id)
	return s.status(sandbox), err
}

// List returns the sandboxes that exist, and all that it could read even with an error.
func (s Sandboxer) List() ([]Status, error) {
	sandboxes, err := s.Engine.Sandboxes(false)
	statuses := make([]Status, len(sandboxes))
	for i, sandbox := range sandboxes {
		statuses[i] = s.status(sandbox)
	}
	return statuses, err
}

func (s Sandboxer) status(sandbox engine.Sandbox) Status {
	if sandbox.ID == "" {
		return Status{}
	}
	status := Status{
		ID: sandbox.ID, Profile: sandbox.Profile, Repo: sandbox.Dir, State: sandbox.State,
		Consumer:  Consumer{Actor: sandbox.Labels["actor"], Project: sandbox.Labels["project"]},
		CreatedAt: sandbox.CreatedAt, ReadyAt: orNull(sandbox.ReadyAt), ExpiresAt: orNull(sandbox.ExpiresAt), UpdatedAt: sandbox.UpdatedAt,
		Reachability: reachability{SSH: orNull(sandbox.Host), RemoteDir: orNull(sandbox.Workspace), Project: sandbox.Project, Addresses: sandbox.Addresses},
	}
	if p, err := s.Engine.PlanOf(sandbox.ID); err == nil {
		status.TTL = new(shortDuration(p.TTL))
	}
	return status
}

func orNull[Value comparable](value Value) *Value {
	var zero Value
	if value == zero {
		return nil
	}
	return &value
}

// shortDuration writes 4h0m0s as 4h.
func shortDuration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
