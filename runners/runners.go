// Package runners defines where a sandbox lives: a [Host] that runs processes
// and, optionally, a [Containers] engine that is reached through that host.
//
// The package knows nothing of specs or plans. The subpackages local, ssh and wsl2 are hosts,
// and docker and podman are engines. A program may bring its own, most easily by embedding one
// of those and replacing some methods, and prove it with the subpackage runnertest.
package runners

import (
	"errors"
	"io"
)

// Errors that callers branch on. Implementations wrap them.
var (
	// ErrNotFound means that the named image, container, network, volume or pushed folder does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that a name, port, subnet or lock is held by someone else.
	ErrConflict = errors.New("already in use")
	// ErrNoSubnet means that the engine has no address range left for a new network.
	ErrNoSubnet = errors.New("no free subnet")
	// ErrNotRunning means that a command was sent to a container that is not running.
	ErrNotRunning = errors.New("container is not running")
)

// UnavailableError says why a host or an engine cannot be used, and how to mend it.
type UnavailableError struct {
	// Reason says what is wrong, in one line, and Fix what to do about it.
	Reason string
	Fix    string
	// Dormant is set if it would have been started, had the caller allowed that.
	Dormant bool
}

func (e *UnavailableError) Error() string { return e.Reason }

// Streams connects a command to its caller. A nil reader is empty and a nil writer discards.
type Streams struct {
	Stdin  io.Reader
	Stdout io.Writer
	Stderr io.Writer
	// Terminal, if set, gives the command a terminal, whose output all goes to Stdout.
	Terminal *Terminal
}

// Terminal describes the terminal that a command runs in.
type Terminal struct {
	// Size is the size at the start.
	Size WindowSize
	// Resized, if not nil, brings each later size.
	Resized <-chan WindowSize
}

// WindowSize is a terminal's size in characters.
type WindowSize struct {
	Rows, Columns uint16
}
