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

// StartFailed recognises a start that failed for a host port. One that the user may not have is held by nobody, so it is no conflict.
func StartFailed(err error) error {
	const ephemeral = `let the engine pick the port with ports: "ephemeral"`
	switch {
	case Says(err, "cannot expose privileged port"), Says(err, "failed to bind port") && Says(err, "permission denied"):
		return Fail(nil, "%v (a rootless engine may not publish a low port: lower the sysctl net.ipv4.ip_unprivileged_port_start, or %s)", err, ephemeral)
	case Says(err, "vmnetd", "bind: permission denied"):
		return Fail(nil, "%v (a port below 1024 needs a privilege: in Docker Desktop allow privileged port mapping, or %s)", err, ephemeral)
	}
	return Mark(err, runners.ErrConflict,
		"address already in use", "port is already allocated", "ports are not available", "only one usage of each socket address")
}
