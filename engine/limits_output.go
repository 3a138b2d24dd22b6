package engine

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// floodError ends a command that printed more than it may. It is the command's failure, as an exit status is.
type floodError struct{ limit spec.Size }

func (e *floodError) Error() string {
	return fmt.Sprintf("stopped after printing more than %s (constraints.max_output)", e.limit)
}

func (*floodError) Unwrap() error { return &exitError{killedStatus} }

// withinQuota runs a command whose output, both streams together, is cut off at limit.
func withinQuota(ctx context.Context, limit spec.Size, streams runners.Streams, run func(context.Context, runners.Streams) (int, error)) (int, error) {
	if limit == 0 {
		return run(ctx, streams)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var printed atomic.Int64
	meter := func(to io.Writer) io.Writer {
		return &meteredWriter{func(p []byte) (int, error) {
			over := printed.Add(int64(len(p))) - int64(limit)
			if over > 0 {
				stop(&floodError{limit})
			}
			if kept := p[:max(0, int64(len(p))-max(0, over))]; len(kept) > 0 && to != nil {
				if n, err := to.Write(kept); err != nil {
					return n, err
				}
			}
			return len(p), nil
		}}
	}
	// One writer for both keeps the two streams in order.
	if same := streams.Stdout == streams.Stderr; same {
		streams.Stdout = meter(streams.Stdout)
		streams.Stderr = streams.Stdout
	} else {
		streams.Stdout, streams.Stderr = meter(streams.Stdout), meter(streams.Stderr)
	}
	exit, err := run(ctx, streams)
	if printed.Load() > int64(limit) {
		return 0, &floodError{limit}
	}
	return exit, err
}

// meteredWriter can be compared, which a function cannot.
type meteredWriter struct{ writerFunc }
