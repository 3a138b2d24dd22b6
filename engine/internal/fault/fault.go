// Package fault gives errors their evidence and their fix.
package fault

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/runners"
)

// Error is an error that is ready to be shown to a person.
type Error struct{ event.Failure }

// Newf returns an error with the formatted message.
func Newf(format string, args ...any) *Error {
	return &Error{event.Failure{Message: fmt.Sprintf(format, args...)}}
}

// From returns err as an [Error], with the evidence and fix that it carries, if any.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{known.Failure}
	}
	result := Newf("%v", err)
	if unavailable, ok := errors.AsType[*runners.UnavailableError](err); ok {
		result.Fix = unavailable.Fix
	}
	return result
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

// Fixf says what to do next.
func (e *Error) Fixf(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

// Contain turns a panic in do into an error, so that a bug in cuebox costs no sandbox its teardown.
func Contain(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Newf("a bug in cuebox: %v", cause)
		}
	}()
	return do()
}
