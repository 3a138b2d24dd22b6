package limits

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// floodError ends a command that printed more than it may. It is the command's failure, as an exit status is.
type floodError struct{ limit spec.Size }

func (e *floodError) Error() string {
	return fmt.Sprintf("stopped after printing more than %s (constraints.max_output)", e.limit)
}

func (*floodError) Unwrap() error { return &fault.ExitError{Status: fault.Killed} }

// WithinQuota runs a command whose output, both streams together, is cut off at limit.
func WithinQuota(
	ctx context.Context, limit spec.Size, streams runners.Streams, run func(context.Context, runners.Streams) (int, error),
) (int, error) {
	if limit == 0 {
		return run(ctx, streams)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var printed atomic.Int64
	over := func() { stop(&floodError{limit}) }
	// One writer for both keeps the two streams in order.
	same := reflect.ValueOf(&streams.Stdout).Elem().Comparable() && streams.Stdout == streams.Stderr
	streams.Stdout = &meter{streams.Stdout, int64(limit), &printed, over}
	if same {
		streams.Stderr = streams.Stdout
	} else {
		streams.Stderr = &meter{streams.Stderr, int64(limit), &printed, over}
	}
	exit, err := run(ctx, streams)
	if printed.Load() > int64(limit) {
		return 0, &floodError{limit}
	}
	return exit, err
}

// meter passes on what is within the limit, to a writer that may be nil.
type meter struct {
	to      io.Writer
	limit   int64
	printed *atomic.Int64
	over    func()
}

func (m *meter) Write(p []byte) (int, error) {
	excess := m.printed.Add(int64(len(p))) - m.limit
	if excess > 0 {
		m.over()
	}
	if kept := p[:max(0, int64(len(p))-max(0, excess))]; len(kept) > 0 && m.to != nil {
		if n, err := m.to.Write(kept); err != nil {
			return n, err
		}
	}
	return len(p), nil
}
