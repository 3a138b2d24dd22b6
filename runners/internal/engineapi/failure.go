package engineapi

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/cuebox/cuebox/runners"
)

// failure is one readable line, and the error that callers may branch on.
type failure struct {
	line string
	kind error
}

func (f *failure) Error() string { return f.line }
func (f *failure) Unwrap() error { return f.kind }

// Fail returns an error of one line that wraps kind, which may be nil, without repeating its words.
func Fail(kind error, format string, args ...any) error {
	words := strings.FieldsFunc(fmt.Sprintf(format, args...), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	return &failure{strings.Join(words, " "), kind}
}

// During says what was being done when err, if any, happened.
func During(err error, action, subject string) error {
	if err == nil {
		return nil
	}
	return Fail(err, "%s %s: %s", action, subject, strings.ReplaceAll(err.Error(), "Error response from daemon: ", ""))
}

// Says reports whether err holds one of the lower-case phrases. Engines answer most
// failures with status 500, so their wording is all there is to go by.
func Says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(err.Error()), phrase)
	})
}

// Mark makes err one of the given kind if it holds one of the phrases.
func Mark(err, kind error, phrases ...string) error {
	if Says(err, phrases...) {
		return Fail(kind, "%v", err)
	}
	return err
}

// MarkPortTaken recognises a start that failed for a host port.
func MarkPortTaken(err error) error {
	return Mark(err, runners.ErrConflict,
		"address already in use", "port is already allocated", "ports are not available", "only one usage of each socket address")
}

// PullFailed words a failed pull. loginProblem is what went wrong in looking for a login, if anything did.
func PullFailed(err error, ref string, loginProblem error) error {
	refused := Says(err, "unauthorized", "denied", "authentication required", "no basic auth", "invalid username")
	switch {
	case refused && loginProblem != nil:
		err = Fail(err, "%v (no login could be read: %v)", err, loginProblem)
	case refused:
		err = Fail(err, "%v (if the image is private, log in with `docker login` or `podman login`)", err)
	default:
		err = Mark(err, runners.ErrNotFound, "manifest unknown", "name unknown")
	}
	return During(err, "pull", ref)
}
