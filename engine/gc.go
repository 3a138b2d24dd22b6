package engine

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/reap"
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
	removed, err := reap.Sweep(options).Run(ctx, e.env)
	garbage := Garbage{
		Expired: e.describeAll(removed.Expired), Orphaned: e.describeAll(removed.Orphaned),
		Logs: append([]string{}, removed.Logs...), Images: removed.Images,
	}
	var workspacesErr, draftsErr error
	garbage.CacheBytes, workspacesErr = e.env.Workspaces.Prune(ctx, options.DryRun)
	if !options.DryRun {
		draftsErr = e.snapshots.RemoveDrafts(time.Now().Add(-24 * time.Hour))
	}
	return garbage, errors.Join(err, draftsErr, workspacesErr)
}

// Down runs a kept sandbox's teardown steps and removes it. One that is gone already is no error.
func (e *Engine) Down(ctx context.Context, id string, options Options) error {
	return reap.Down(ctx, e.env, id, reap.Options{Events: options.Events, Jobs: options.Jobs})
}

// RunKeeper is the work of a keeper process: it waits until parent ends, and then
// removes the sandbox unless it was kept or is gone already. See [Config.Keeper].
func (e *Engine) RunKeeper(ctx context.Context, id string, parent io.Reader) error {
	return reap.RunKeeper(ctx, e.env, id, parent)
}
