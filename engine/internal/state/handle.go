package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

// RemovalTimeout bounds the removal of a sandbox, and so the wait for one.
const RemovalTimeout = 5 * time.Minute

// Handle is one sandbox's record in this process's hands. It is safe for concurrent use.
type Handle struct {
	store Store
	id    string
	// moved is told of each new state.
	moved func(record Record, from State)

	mu     sync.Mutex
	record Record
	// owner is nil unless this process has the right to change the sandbox.
	owner *Ownership
}

// Handle returns a handle on a record that was just read or written. owner may be nil.
func (s Store) Handle(record Record, owner *Ownership, moved func(record Record, from State)) *Handle {
	return &Handle{store: s, id: record.ID, moved: moved, record: record, owner: owner}
}

// Record returns the record as this process knows it.
func (h *Handle) Record() Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record
}

// Own takes the sandbox, and reads its record again. It waits for a command or a removal, but not for a run.
func (h *Handle) Own(ctx context.Context) error {
	for deadline := time.Now().Add(RemovalTimeout); ; {
		owner, err := h.store.Own(ctx, h.id, time.Second)
		record, readErr := h.store.Read(h.id)
		h.mu.Lock()
		if readErr == nil {
			h.record = record
		}
		record, h.owner = h.record, owner
		h.mu.Unlock()
		if !errors.Is(err, ErrOwned) {
			return err
		}
		if !record.Kept && record.State != Destroying || time.Now().After(deadline) {
			return InUse(h.id)
		}
	}
}

// InUse says that a run owns a sandbox.
func InUse(id string) error {
	return fmt.Errorf("sandbox %s is %w, which removes it when it ends or is interrupted", id, ErrOwned)
}

// Close lets others take the sandbox. It may be called again.
func (h *Handle) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.owner != nil {
		h.owner.Release()
		h.owner = nil
	}
	if h.record.State == Destroyed {
		h.store.Unlist(h.id)
	}
}

// SetWorkspace notes the workspace's path, which the owner's next update stores.
func (h *Handle) SetWorkspace(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record.Workspace = path
}

// SetAddress does the same for an address.
func (h *Handle) SetAddress(variable, value string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.record.Addresses[variable] != value {
		// Copies of the record share the map, so it is replaced and never changed.
		addresses := map[string]string{}
		maps.Copy(addresses, h.record.Addresses)
		addresses[variable] = value
		h.record.Addresses = addresses
	}
}

// Update changes the stored record, even after ctx has ended.
func (h *Handle) Update(ctx context.Context, change func(*Record) error) error {
	h.mu.Lock()
	var from State
	record, err := h.store.Update(context.WithoutCancel(ctx), h.id, func(r *Record) error {
		from = r.State
		if h.owner != nil {
			r.Workspace, r.Addresses = h.record.Workspace, h.record.Addresses
		}
		return change(r)
	})
	if err == nil {
		h.record = record
	}
	h.mu.Unlock()
	if err == nil && record.State != from {
		h.moved(record, from)
	}
	return err
}

// Move changes the stored state, if the move is legal.
func (h *Handle) Move(ctx context.Context, to State) error {
	return h.Update(ctx, func(r *Record) error {
		if to == Ready && r.ReadyAt.IsZero() {
			r.ReadyAt = time.Now().UTC()
		}
		return r.MoveTo(to)
	})
}

// Journal notes on the record that an action began, and how it ended.
func (h *Handle) Journal(ctx context.Context, action string, do func() error) error {
	err := h.Update(ctx, func(r *Record) error {
		r.Journal = append(r.Journal, Entry{Action: action, Began: time.Now().UTC()})
		return nil
	})
	if err != nil {
		return err
	}
	outcome := do()
	return errors.Join(outcome, h.Update(ctx, func(r *Record) error {
		entry := &r.Journal[len(r.Journal)-1]
		entry.Ended = time.Now().UTC()
		if outcome != nil {
			entry.Error = outcome.Error()
		}
		return nil
	}))
}
