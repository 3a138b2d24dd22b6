package reap

import (
	"context"
	"errors"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// Sweep says what [Sweep.Run] is to remove.
type Sweep struct {
	DryRun bool
	// KeepLogs is how long the record and logs of a destroyed sandbox stay, and a built image.
	KeepLogs time.Duration
	// Host, if set, narrows it to the sandboxes on that SSH host.
	Host   string
	Events event.Sink
}

// Garbage is what a sweep removed.
type Garbage struct {
	// Expired and Orphaned hold the records as they were found.
	Expired, Orphaned []state.Record
	// Logs holds the ids of destroyed sandboxes whose records and logs went.
	Logs   []string
	Images int
	// Engines holds a record for each engine that the sandboxes used.
	Engines []state.Record
}

// place is a runner's engine that some sandbox has used.
type place struct {
	runner string
	at     runners.Locator
}

// Run removes expired sandboxes, orphans, old logs and old built images. It goes on after an error, and returns all of them.
func (sweep Sweep) Run(ctx context.Context, env *session.Env) (Garbage, error) {
	var garbage Garbage
	ids, err := env.Store.IDs()
	places := map[place]bool{}
	for _, id := range ids {
		record, _ := env.Store.Read(id) // collect reports a damaged one
		if at := (place{record.Runner, record.Locator}); record.Endpoint != "" && record.Host == sweep.Host && !places[at] {
			places[at], garbage.Engines = true, append(garbage.Engines, record)
		}
		if sweep.Host == "" || record.Host == sweep.Host {
			err = errors.Join(err, fault.Contain(func() error { return sweep.collect(ctx, env, id, &garbage) }))
		}
	}
	for place := range places {
		pruned, pruneErr := sweep.pruneImages(ctx, env, place)
		garbage.Images, err = garbage.Images+pruned, errors.Join(err, pruneErr)
	}
	return garbage, err
}

func (sweep Sweep) collect(ctx context.Context, env *session.Env, id string, garbage *Garbage) error {
	record, err := env.Store.Read(id)
	switch {
	case errors.Is(err, state.ErrUnknown) && sweep.DryRun:
		return nil
	case errors.Is(err, state.ErrUnknown): // Its maker was killed before it wrote the record, or is about to write it.
		_, err = Orphan(ctx, env, id, 0)
		return err
	case err != nil:
		return err
	case record.State == state.Destroyed:
		return sweep.collectLogs(env.Store, record, garbage)
	}
	var patience time.Duration
	if record.State == state.Destroying && !sweep.DryRun {
		patience = state.RemovalTimeout // a keeper may be at work, and the caller wants it done
	}
	recorded, err := take(ctx, env, id, patience, sweep.Events)
	if recorded == nil {
		return err
	}
	defer recorded.Handle.Close()
	return sweep.collectLive(ctx, recorded, garbage)
}

func (sweep Sweep) collectLive(ctx context.Context, recorded *session.Recorded, garbage *Garbage) error {
	found := recorded.Handle.Record()
	list := &garbage.Expired
	if found.Orphaned() {
		list = &garbage.Orphaned
	} else if !found.Lapsed() {
		return nil
	}
	if sweep.DryRun {
		*list = append(*list, found)
		return nil
	}
	// A record that could be read but not written, as on a full disk, has lapsed all the same.
	if lapsed, err := expire(ctx, recorded.Handle); !lapsed && !found.Orphaned() {
		return err
	}
	err := remove(ctx, recorded, 0)
	// A teardown step may fail, and the sandbox go all the same.
	if recorded.Handle.Record().State == state.Destroyed {
		*list = append(*list, found)
	}
	return err
}

func (sweep Sweep) collectLogs(store state.Store, record state.Record, garbage *Garbage) error {
	if !sweep.DryRun {
		store.Unlist(record.ID)
	}
	if time.Since(record.UpdatedAt) < sweep.KeepLogs {
		return nil
	}
	if !sweep.DryRun {
		if err := store.Forget(record.ID); err != nil {
			return err
		}
	}
	garbage.Logs = append(garbage.Logs, record.ID)
	return nil
}

// pruneImages passes over a place that does not answer.
func (sweep Sweep) pruneImages(ctx context.Context, env *session.Env, p place) (int, error) {
	runner, unknown := env.Runners.Find(p.runner)
	if unknown != nil {
		return 0, nil
	}
	images, unreachable := runner.Images(ctx, runners.Connection{Locator: p.at, Containers: true, Passive: true})
	if unreachable != nil {
		return 0, nil
	}
	return images.Prune(ctx, time.Now().Add(-sweep.KeepLogs), sweep.DryRun)
}
