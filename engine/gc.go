package engine

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/reap"
	"github.com/cuebox/cuebox/engine/internal/saved"
)

// GCOptions tunes [Engine.GC].
type GCOptions struct {
	// DryRun only tells what would be removed.
	DryRun bool
	// KeepLogs is how long the record and logs of a destroyed sandbox stay, and a built image or a seed.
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
	// SavedBytes is the size of the seeds, and of the copies of snapshots that engines kept.
	SavedBytes int64 `json:"saved_bytes"`
}

// GC removes expired sandboxes, those whose run died, old logs and cached
// workspaces. It goes on after an error, and returns all of them.
func (e *Engine) GC(ctx context.Context, options GCOptions) (Garbage, error) {
	removed, err := reap.Sweep(options).Run(ctx, e.env)
	garbage := Garbage{
		Expired: describeSandboxes(e.env.Store, removed.Expired), Orphaned: describeSandboxes(e.env.Store, removed.Orphaned),
		Logs: append([]string{}, removed.Logs...), Images: removed.Images,
	}
	var workspacesErr, seedsErr error
	garbage.CacheBytes, workspacesErr = e.env.Workspaces.Prune(ctx, options.DryRun)
	sweep := saved.Sweep{Cutoff: time.Now().Add(-options.KeepLogs), DryRun: options.DryRun}
	garbage.SavedBytes, seedsErr = sweep.Everywhere(ctx, e.env, options.Host, removed.Engines)
	return garbage, errors.Join(err, seedsErr, workspacesErr)
}

// Down runs a kept sandbox's teardown steps and removes it. One that is gone already is no error.
func (e *Engine) Down(ctx context.Context, id string, options Options) error {
	defer saved.RemoveDrafts(e.env)
	return reap.Down(ctx, e.env, id, reap.Options{Events: options.Events, Jobs: options.Jobs})
}

// RunKeeper is the work of a keeper process: it waits until parent ends, and then
// removes the sandbox unless it was kept or is gone already. See [Config.Keeper].
func (e *Engine) RunKeeper(ctx context.Context, id string, parent io.Reader) error {
	defer saved.RemoveDrafts(e.env)
	return reap.RunKeeper(ctx, e.env, id, parent)
}
