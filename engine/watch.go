package engine

import (
	"context"
	"errors"
	"io/fs"

	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/watch"
	"github.com/cuebox/cuebox/engine/plan"
)

// WatchOptions tunes [Engine.Watch].
type WatchOptions struct {
	Options
	// Plan reads the spec as it is now, and plans the profile.
	Plan func(context.Context) (*plan.Plan, error)
	// Poll looks at the files instead of waiting for the system's events.
	Poll bool
	// Requests, if set, brings what the user asks for meanwhile.
	Requests <-chan WatchRequest
	// Transcripts are the files that events are written to. Their changes do not count.
	//
	// Deprecated: It serves the command line. Write events outside the repository, or to a path in watch.ignore.
	Transcripts []fs.FileInfo
}

// WatchRequest is something that the user asks of watch mode.
type WatchRequest int

// The requests.
const (
	// RerunAll brings in every file, watched or not, and runs every validate step again.
	RerunAll WatchRequest = iota
	// RerunFailed runs again what has not passed.
	RerunFailed
	// ProvisionAfresh removes the sandbox and makes a new one.
	ProvisionAfresh
)

// Watch provisions a sandbox for the repository in dir, keeps it warm, and after each
// change redoes what the change touches. Every round ends with an
// [event.RunFinished]; one that a change overtook is cancelled.
//
// It returns when ctx ends, once the sandbox is removed, and with an error only if
// a sandbox could not be begun or removed.
func (e *Engine) Watch(ctx context.Context, dir string, options WatchOptions) error {
	if options.Apply {
		return errors.New("watch mode cannot apply a sandbox's changes: leave Options.Apply unset")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	requests := make(chan watch.Request)
	go forward(ctx, options.Requests, requests)
	return watch.Run(ctx, e.env, dir, watch.Options{
		Plan: options.Plan, Launch: launch.Options{Keeper: e.keeper, Labels: options.Labels}, Events: options.Events,
		Jobs: options.Jobs, Poll: options.Poll, Requests: requests, Transcripts: options.Transcripts,
	})
}

// forward passes requests on until ctx ends or from is closed.
func forward(ctx context.Context, from <-chan WatchRequest, to chan<- watch.Request) {
	for {
		select {
		case <-ctx.Done():
			return
		case request, open := <-from:
			if !open {
				return
			}
			select {
			case <-ctx.Done():
			case to <- watch.Request(request):
			}
		}
	}
}
