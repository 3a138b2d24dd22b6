package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/restore"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
)

// ErrUnknownSnapshot means that an id names no snapshot, or more than one.
var ErrUnknownSnapshot = snapshot.ErrUnknown

// DamagedSnapshotError says that a snapshot is not as it was written.
type DamagedSnapshotError = snapshot.DamagedError

// Snapshot is a sandbox's workspace and named volumes at one moment.
type Snapshot struct {
	ID        string    `json:"snapshot_id"`
	Sandbox   string    `json:"sandbox_id"`
	Profile   string    `json:"profile"`
	Dir       string    `json:"dir"`
	CreatedAt time.Time `json:"created_at"`
	Volumes   []string  `json:"volumes"`
	Bytes     int64     `json:"bytes"`
}

func describeSnapshot(m snapshot.Manifest) Snapshot {
	described := Snapshot{ID: m.ID, Sandbox: m.Sandbox, Profile: m.Profile, Dir: m.Dir, CreatedAt: m.CreatedAt, Volumes: restore.Volumes(m)}
	for _, part := range m.Parts {
		described.Bytes += part.Size
	}
	return described
}

// Snapshot saves a kept sandbox's workspace and named volumes. Its containers are paused meanwhile.
func (e *Engine) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	var manifest snapshot.Manifest
	err := e.env.WithWorkspace(ctx, id, "be snapshot", func(s *session.Session, engineErr error) (err error) {
		if engineErr != nil {
			return errors.Join(errors.New("the sandbox's volumes cannot be saved, since its engine cannot be reached"), engineErr)
		}
		manifest, err = restore.Save(ctx, s, e.snapshots)
		return err
	})
	return describeSnapshot(manifest), err
}

// Restore is [Engine.Up] from a snapshot. A damaged one is refused before anything is created.
func (e *Engine) Restore(ctx context.Context, id string, options Options) (event.Result, error) {
	manifest, err := e.snapshots.Find(id)
	if err != nil {
		return event.Result{}, err
	}
	p, hooks, err := restore.Open(e.snapshots, manifest)
	if err != nil {
		return event.Result{}, err
	}
	// The policies come first: they may forbid a secret to be read.
	bounded, err := e.env.Policies.Admit(ctx, manifest.Sandbox, index.New(p))
	if err != nil {
		return event.Result{}, err
	}
	draft, err := e.env.Draft(bounded.Plan, options.Events)
	if err != nil {
		return event.Result{}, err
	}
	return e.run(ctx, draft, options, hooks, keepIfPassed), nil
}

// Snapshots returns the snapshots, oldest first. It returns all that it could
// read even with an error, which names the others.
func (e *Engine) Snapshots() ([]Snapshot, error) {
	e.snapshots.RemoveDrafts()
	ids, err := e.snapshots.IDs()
	found := []Snapshot{}
	for _, id := range ids {
		if manifest, readErr := e.snapshots.Read(id); readErr != nil {
			err = errors.Join(err, readErr)
		} else {
			found = append(found, describeSnapshot(manifest))
		}
	}
	slices.SortFunc(found, func(a, b Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return found, err
}

// FindSnapshot returns one snapshot.
func (e *Engine) FindSnapshot(id string) (Snapshot, error) {
	manifest, err := e.snapshots.Find(id)
	return describeSnapshot(manifest), err
}

// RemoveSnapshot deletes a snapshot, damaged or not. Its copy in an engine that does not answer, or under a sandbox, is left to [Engine.GC].
func (e *Engine) RemoveSnapshot(id string) error {
	id, err := e.snapshots.Resolve(id)
	if err != nil {
		return err
	}
	if manifest, err := e.snapshots.Read(id); err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		saved.RemoveBases(ctx, e.env, manifest)
	}
	return e.snapshots.Remove(id)
}
