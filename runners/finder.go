package runners

import "context"

// Finder finds the processes of a sandbox that another program started. A [Host] may be one.
type Finder interface {
	// Mark returns what any program can find a started process by. It is empty if none can.
	Mark(process Process) string
	// Running reports whether the process itself still runs.
	Running(ctx context.Context, sandbox, mark string) (bool, error)
	// Kill ends the process and all its descendants. One that is gone is no error.
	Kill(ctx context.Context, sandbox, mark string) error
}
