package fault

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Killed is what a command exits with after SIGKILL, the kernel's answer to a lack of memory.
const Killed = 128 + 9

// ExitError is a command that ended by itself, and not well.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

// timeoutError names the limit that fired.
type timeoutError struct {
	limit time.Duration
	name  string
}

func (e *timeoutError) Error() string {
	return fmt.Sprintf("timed out after %s (%s)", e.limit, e.name)
}

// WithTimeout returns a context whose cause, once the limit has passed, names it.
func WithTimeout(ctx context.Context, limit time.Duration, name string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, &timeoutError{limit, name})
}

// TimedOut reports whether err is such a cause.
func TimedOut(err error) bool {
	_, ok := errors.AsType[*timeoutError](err)
	return ok
}
