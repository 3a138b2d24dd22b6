// Package runners defines where a sandbox lives: a [Runner] opens a [Sandbox], whose containers are each an [Instance].
// It knows nothing of specs or plans.
//
// The subpackage builtin lists the runners that come with cuebox. Most are made by the subpackage daemon from a
// [Host] that runs processes (local, ssh, wsl2) and a [Containers] engine reached through it (docker, podman).
// A program may bring its own of any of the three, and prove it with the subpackage runnertest.
package runners

import (
	"errors"
	"io"
	"strings"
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
	// ErrNoProgram means that a container did not start because its image lacks the command.
	ErrNoProgram = errors.New("no such program")
	// ErrHung means that a call was given up, because no answer came.
	ErrHung = errors.New("the engine does not answer")
)

// Failure is an error in words for the user, who is shown it as it is.
type Failure struct { //nolint:errname // it becomes an event.Failure
	// Message says what happened, in one line, and Fix what to do about it.
	Message, Fix string
	// Said, if set, is what the engine itself answered.
	Said string
	// Err, if set, is the error underneath.
	Err error
}

func (e *Failure) Error() string {
	if e.Fix == "" {
		return e.Message
	}
	return e.Message + "\n    " + strings.ReplaceAll(e.Fix, "\n", "\n    ")
}

func (e *Failure) Unwrap() error { return e.Err }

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
