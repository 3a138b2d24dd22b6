// Package engineapi holds what is the same in driving Docker's API and Podman's.
package engineapi

import (
	"context"
	"math"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const (
	// maxChanges is where more calls at a time stop gaining, and engines begin to trip.
	maxChanges = 8
	// abandonAfter keeps a hung engine from holding a cancelled caller for good.
	abandonAfter = 10 * time.Second
)

// Gate bounds the changing calls in flight.
type Gate chan struct{}

// NewGate returns the gate for one engine.
func NewGate() Gate { return make(Gate, maxChanges) }

// Do makes a call when its turn comes.
func (g Gate) Do(ctx context.Context, call func(context.Context) error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return call(ctx)
}

// Finish is like Do, but a call that has begun outlives ctx.
func (g Gate) Finish(ctx context.Context, call func(context.Context) error) error {
	return g.Do(ctx, func(ctx context.Context) error { return finish(ctx, call) })
}

// Stop makes a call that stops a container, with its grace in the whole seconds that engines take.
// A stop with a grace mostly waits, so it does not take a turn.
func (g Gate) Stop(ctx context.Context, grace time.Duration, call func(ctx context.Context, seconds int) error) error {
	if grace > 0 {
		return call(ctx, int(math.Ceil(grace.Seconds())))
	}
	return g.Do(ctx, func(ctx context.Context) error { return call(ctx, 0) })
}

// finish makes a call that outlives ctx. One that is not answered by a while after that is [runners.ErrHung].
func finish(ctx context.Context, call func(context.Context) error) error {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		Pause(lasting, abandonAfter)
		cancel()
	})()
	err := call(lasting)
	if err != nil && lasting.Err() != nil {
		return runners.ErrHung
	}
	return err
}

// Pause waits, and reports whether ctx is still alive.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Retry repeats an idempotent call, for about five seconds, while its error is a passing one.
func Retry(ctx context.Context, passing func(error) bool, call func() error) error {
	err := call()
	for delay := 5 * time.Millisecond; err != nil && passing(err) && delay < 3*time.Second && Pause(ctx, delay); delay *= 2 {
		err = call()
	}
	return err
}
