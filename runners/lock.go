package runners

import (
	"context"
	"errors"
	"time"
)

// AwaitLock takes a machine-wide lock, and calls waiting once if somebody has it.
func AwaitLock(ctx context.Context, machine Machine, name string, waiting func()) (Lock, error) {
	for first := true; ; first = false {
		lock, err := machine.Lock(ctx, name)
		if !errors.Is(err, ErrConflict) {
			return lock, err
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
