package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/spec"
)

// The exit statuses. A signal n gives 128+n.
const (
	exitPassed  = 0
	exitFailed  = 1
	exitUsage   = 2
	exitSandbox = 3
)

func signalStatus(s os.Signal) int {
	number, _ := s.(syscall.Signal)
	return 128 + int(number)
}

// exitError ends a command that has said all there is to say.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// exitWith returns the error that gives this exit status.
func exitWith(status int) error {
	if status == exitPassed {
		return nil
	}
	return exitError(status)
}

// usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// conclude prints a command's error, and returns its exit status.
func (a *app) conclude(err error) int {
	if err == nil {
		return exitPassed
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && isList(err, joined.Unwrap()) {
		worst := exitPassed
		for _, err := range joined.Unwrap() {
			worst = max(worst, a.conclude(err))
		}
		return worst
	}
	if status, ok := errors.AsType[exitError](err); ok {
		return int(status)
	}
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		for _, problem := range problems {
			a.errorf("%s", problem)
		}
		return exitUsage
	}
	a.errorf("%v", err)
	_, usage := errors.AsType[usageError](err)
	_, illegal := errors.AsType[*engine.MoveError](err)
	_, impossible := errors.AsType[*engine.WorkspaceError](err)
	_, damaged := errors.AsType[*engine.DamagedSnapshotError](err)
	if _, conflict := errors.AsType[*engine.ConflictError](err); conflict {
		return exitFailed
	}
	if usage || illegal || impossible || errors.Is(err, engine.ErrUnknownSandbox) || errors.Is(err, engine.ErrInUse) ||
		damaged || errors.Is(err, engine.ErrUnknownSnapshot) {
		return exitUsage
	}
	return exitSandbox
}

// isList reports whether err says no more than its parts, as those of [errors.Join] do.
func isList(err error, parts []error) bool { return err.Error() == errors.Join(parts...).Error() }

// exitStatusOf passes over cancelled runs: a signal sets the status itself, and
// with --fail-fast the run that failed does.
func exitStatusOf(results []event.Result) int {
	if slices.ContainsFunc(results, func(r event.Result) bool { return r.Refused }) {
		return exitUsage
	}
	switch report.Verdict(results) {
	case event.Passed:
		return exitPassed
	case event.Failed:
		return exitFailed
	}
	return exitSandbox
}

// isMistake reports whether err is in the user's files or on the command line.
func isMistake(err error) bool {
	_, inFiles := errors.AsType[spec.Problems](err)
	_, usage := errors.AsType[usageError](err)
	return inFiles || usage
}
