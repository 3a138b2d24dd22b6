// Package state keeps the records of sandboxes on disk.
//
// A record exists before the first thing that it describes, so that whatever a
// killed process leaves behind can be found and removed by another.
package state

import (
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Format is the version of the record's JSON form.
const Format = 1

// Record is what is remembered of one sandbox. It never holds a secret.
type Record struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	State   State  `json:"state"`
	Profile string `json:"profile"`
	// Dir is the repository that the sandbox was made from.
	Dir    string `json:"dir"`
	Runner string `json:"runner"`
	// The Endpoint is empty if the sandbox has no containers.
	runners.Locator
	// Labels holds what the creator chose to note, such as an actor or a project.
	Labels map[string]string `json:"labels,omitempty"`

	// Kept is set once the sandbox is meant to outlive the program that made it.
	Kept      bool      `json:"kept,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	ReadyAt   time.Time `json:"ready_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// Workspace is the workspace's path on the sandbox's host.
	Workspace string `json:"workspace,omitempty"`
	// Addresses maps each CUEBOX_ADDR_* variable to its value on the host.
	Addresses map[string]string `json:"addresses,omitempty"`
	// TeardownRan is set if the sandbox was kept after its teardown steps, as when an apply failed.
	TeardownRan bool `json:"teardown_ran,omitempty"`
	// Journal holds the applies and rollbacks, oldest first.
	Journal []Entry `json:"journal,omitempty"`
	// Patch is where changes that were never applied were saved when the sandbox was removed.
	Patch string `json:"patch,omitempty"`
}

// Keep lets the sandbox live for ttl from now. One that is kept already loses no time, and gains none beyond maxTTL.
func (r *Record) Keep(ttl, maxTTL time.Duration) {
	until := time.Now().UTC().Add(ttl)
	if end := r.CreatedAt.Add(maxTTL); r.Kept && until.After(end) {
		until = end
	}
	r.Kept = true
	if until.After(r.ExpiresAt) {
		r.ExpiresAt = until
	}
}

// Lapsed reports whether a kept sandbox has outlived its time.
func (r Record) Lapsed() bool {
	return r.Kept && r.State != Destroyed && time.Now().After(r.ExpiresAt)
}

// Orphaned reports whether a sandbox is to be removed if nobody owns it: it was not left on purpose.
func (r Record) Orphaned() bool {
	return r.State != Destroyed && (!r.Kept || r.State == Destroying)
}

// Entry is one apply or rollback. One without an end was cut short.
type Entry struct {
	Action string    `json:"action"`
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended,omitzero"`
	Error  string    `json:"error,omitempty"`
}
