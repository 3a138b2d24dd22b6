// Package fault gives errors their evidence and their fix.
package fault

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/runners"
)

// Error is an error that is ready to be shown to a person.
type Error struct {
	event.Failure
	// Cause is empty where the error does not show it.
	Cause event.Cause
}

// Newf returns an error with the formatted message, and the cause of any error among args.
func Newf(format string, args ...any) *Error {
	e := &Error{Failure: event.Failure{Message: fmt.Sprintf(format, args...)}}
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			e.Cause = causeOf(err)
		}
	}
	return e
}

// From returns err as an [Error], with the evidence and fix that it carries, if any.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	if known, ok := errors.AsType[*runners.Failure](err); ok {
		return Newf("%s", known.Message).With("the engine said", known.Said).Fixf("%s", known.Fix).Blame(causeOf(err))
	}
	result := Newf("%v", err)
	if unavailable, ok := errors.AsType[*runners.UnavailableError](err); ok {
		result.Fix = unavailable.Fix
	}
	return result
}

// Explained reports whether err is worded for the user already.
func Explained(err error) bool {
	_, ours := errors.AsType[*Error](err)
	_, runner := errors.AsType[*runners.Failure](err)
	return ours || runner
}

func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Message
	}
	return e.Message + "\n    " + strings.ReplaceAll(e.Fix, "\n", "\n    ")
}

// With adds evidence, unless text is blank.
func (e *Error) With(title, text string) *Error {
	if text = strings.TrimRight(text, " \r\n"); text != "" {
		e.Evidence = append(e.Evidence, event.Evidence{Title: title, Text: text})
	}
	return e
}

// Blame sets the cause, unless it is known already.
func (e *Error) Blame(cause event.Cause) *Error {
	e.Cause = cmp.Or(e.Cause, cause)
	return e
}

// Fixf says what to do next.
func (e *Error) Fixf(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

// Contain turns a panic in do into an error, so that a bug in cuebox costs no sandbox its teardown.
func Contain(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Newf("a bug in cuebox: %v", cause).Fixf("Please report it, with this:\n%s", bytes.TrimSpace(debug.Stack())).Blame(event.CauseInfrastructure)
		}
	}()
	return do()
}
