package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/state"
)

// GCOptions tunes [Engine.GC].
type GCOptions struct {
	// DryRun only tells what would be removed.
	DryRun bool
	// KeepLogs is how long the record and logs of a destroyed sandbox stay, and a built image.
	KeepLogs time.Duration
	// Host, if set, narrows it to the sandboxes on that SSH host.
	Host   string
	Events event.Sink
}

// Garbage is what [Engine.GC] removed.
type Garbage struct {
	// Expired and Orphaned hold the sandboxes as they were found.
	Expired  []Sandbox `json:"expired"`
	Orphaned []Sandbox `json:"orphaned"`
	// Logs holds the ids of destroyed sandboxes whose records and logs went.
	Logs []string `json:"logs"`
	// CacheBytes is the size of the workspace copies that were kept for reuse.
	CacheBytes int64 `json:"cache_bytes"`
	// Images counts the built images that were kept for reuse.
	Images int `json:"images"`
}

// GC removes expired sandboxes, those whose run died, old logs and cached
// workspaces. It goes on after an error, and returns all of them.
func (e *Engine) GC(ctx context.Context, options GCOptions) (Garbage, error) {
	garbage := Garbage{Expired: []Sandbox{}, Orphaned: []Sandbox{}, Logs: []string{}}
	ids, err := e.store.IDs()
	engines := map[Target]bool{}
	for _, id := range ids {
		record, _ := e.store.Read(id) // collect reports a damaged one
		if record.Endpoint != "" && record.Host == options.Host {
			target := targetOf(record)
			target.Passive = true
			engines[target] = true
		}
		if options.Host == "" || record.Host == options.Host {
			err = errors.Join(err, fault.Contain(func() error { return e.collect(ctx, id, options, &garbage) }))
		}
	}
	var imagesErr, workspacesErr error
	garbage.Images, imagesErr = e.pruneBuilt(ctx, engines, time.Now().Add(-options.KeepLogs), options.DryRun)
	garbage.CacheBytes, workspacesErr = e.workspaces.Prune(ctx, options.DryRun)
	if !options.DryRun {
		err = errors.Join(err, e.snapshots().RemoveDrafts(time.Now().Add(-24*time.Hour)))
	}
	return garbage, errors.Join(err, imagesErr, workspacesErr)
}

func (e *Engine) collect(ctx context.Context, id string, options GCOptions, garbage *Garbage) error {
	record, err := e.store.Read(id)
	if errors.Is(err, state.ErrUnknown) {
		// Its maker was killed before it wrote the record, or is about to write it.
		if !options.DryRun {
			_, err = e.reap(ctx, id, 0, Options{}, isOrphan)
			return err
		}
		return nil
	} else if err != nil {
		return err
	}
	if record.State == state.Destroyed {
		if !options.DryRun {
			e.store.Retire(id)
		}
		if time.Since(record.UpdatedAt) < options.KeepLogs {
			return nil
		}
		if garbage.Logs = append(garbage.Logs, id); options.DryRun {
			return nil
		}
		return e.store.Forget(id)
	}
	// A keeper may be at work; the caller wants it done.
	var patience time.Duration
	if record.State == state.Destroying && !options.DryRun {
		patience = removalTimeout
	}
	_, err = e.reap(ctx, id, patience, Options{Events: options.Events}, func(r state.Record) bool {
		switch {
		case isOrphan(r):
			garbage.Orphaned = append(garbage.Orphaned, e.describe(r))
		case hasLapsed(r):
			garbage.Expired = append(garbage.Expired, e.describe(r))
		default:
			return false
		}
		return !options.DryRun
	})
	return err
}
