package saved

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// An engine keeps the newest bases of a state folder up to these bounds, and always the newest of all.
const (
	maxBytes = 20 << 30
	maxBases = 32
)

// engine is where bases are.
type engine struct {
	runner string
	at     runners.Locator
}

// OpenEmpty opens a sandbox that holds nothing, for the sake of its engine's images and bases. It starts nothing.
func OpenEmpty(ctx context.Context, env *session.Env, runner string, at runners.Locator) (runners.Sandbox, error) {
	to := runners.Connection{Locator: at, Containers: true, Passive: true}
	sandbox, err := env.Runners.Open(ctx, runner, to, runners.Identity{ID: "saved-" + state.NewID()})
	if err == nil && sandbox.Capabilities().Volumes == nil {
		return nil, fmt.Errorf("the runner %s cannot save volumes", runner)
	}
	return sandbox, err
}

// connect returns nil for an engine that does not answer.
func connect(ctx context.Context, env *session.Env, runner string, at runners.Locator) runners.VolumeStore {
	sandbox, err := OpenEmpty(ctx, env, runner, at)
	if err != nil {
		return nil
	}
	return sandbox.Capabilities().Volumes
}

// RemoveBases removes an entry's bases, and reports whether none is left in an engine that answers.
func RemoveBases(ctx context.Context, env *session.Env, entry snapshot.Manifest) bool {
	store := connect(ctx, env, entry.Runner, entry.Engine)
	if store == nil {
		return true
	}
	bases, err := store.Bases(ctx)
	for _, base := range BasesOf(env, bases, entry) {
		err = errors.Join(err, store.RemoveBase(ctx, base))
	}
	return err == nil
}

// Sweep removes seeds, and the bases of snapshots, but none from under a clone.
type Sweep struct {
	// Cutoff is the time before which this state folder's go. Another's go when they expire.
	Cutoff time.Time
	DryRun bool
}

// Everywhere sweeps the engines on a host that these records or any entry name, and returns the bytes freed.
func (sweep Sweep) Everywhere(ctx context.Context, env *session.Env, host string, records []state.Record) (freed int64, err error) {
	seeds := Seeds(env.Store.Root)
	engines := map[engine]bool{}
	for _, record := range records {
		engines[engine{record.Runner, record.Locator}] = true
	}
	for _, entry := range slices.Concat(seeds.All(), Snapshots(env.Store.Root).All()) {
		if entry.Runner != "" && entry.Engine.Host == host {
			engines[engine{entry.Runner, entry.Engine}] = true
		}
	}
	if !sweep.DryRun {
		RemoveDrafts(env)
		err = removeUnusable(seeds)
	}
	for each := range engines {
		if store := connect(ctx, env, each.runner, each.at); store != nil {
			bytes, sweepErr := sweep.engine(ctx, env, each, store)
			freed, err = freed+bytes, errors.Join(err, sweepErr)
		}
	}
	return freed, err
}

// removeUnusable removes the seeds that are damaged, and those that no sandbox can still be using, whatever became of their engine.
func removeUnusable(seeds snapshot.Store) error {
	ids, err := seeds.IDs()
	for _, id := range ids {
		if entry, readErr := seeds.Read(id); readErr != nil || time.Since(entry.CreatedAt) > 4*MaxAge {
			err = errors.Join(err, seeds.Remove(id))
		}
	}
	return err
}

func (sweep Sweep) engine(ctx context.Context, env *session.Env, where engine, store runners.VolumeStore) (freed int64, err error) {
	seeds, snapshots, owner := Seeds(env.Store.Root), Snapshots(env.Store.Root), ownerOf(env)
	entries := seeds.All() // first, since an entry appears after its base
	bases, err := store.Bases(ctx)
	if err != nil {
		return 0, err
	}
	var (
		kept      []runners.Base
		keptBytes int64
	)
	for _, base := range bases {
		stale := time.Now().After(base.Expires)
		if base.Owner == owner {
			tooMuch := len(kept) >= maxBases || len(kept) > 0 && keptBytes+base.Bytes > maxBytes
			stale = stale || tooMuch || base.Created.Before(sweep.Cutoff) || !seeds.Holds(base.Entry) && !snapshots.Holds(base.Entry)
		}
		gone := stale && !base.InUse
		if gone && !sweep.DryRun {
			removeErr := store.RemoveBase(ctx, base)
			gone = removeErr == nil
			if !errors.Is(removeErr, runners.ErrConflict) {
				err = errors.Join(err, removeErr)
			}
		}
		if gone {
			freed += base.Bytes
		} else if base.Owner == owner {
			kept, keptBytes = append(kept, base), keptBytes+base.Bytes
		}
	}
	for _, entry := range entries {
		if !sweep.DryRun && where == (engine{entry.Runner, entry.Engine}) && len(BasesOf(env, kept, entry)) == 0 {
			err = errors.Join(err, seeds.Remove(entry.ID))
		}
	}
	return freed, err
}
