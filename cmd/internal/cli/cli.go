// Package cli is cuebox's command line. It parses flags, wires the runners to
// the engine and the engine to the reporters, and picks the exit status.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners/confine"
	"github.com/cuebox/cuebox/spec"
)

// The exit statuses. A signal n gives 128+n.
const (
	exitPassed  = 0
	exitFailed  = 1
	exitUsage   = 2
	exitSandbox = 3
)

// System is the process around the command line.
type System struct {
	Args, Environ         []string
	Stdin, Stdout, Stderr *os.File
}

// Main runs one command and returns its exit status.
//
// The first signal cancels the command, which then tears down. A second one
// returns at once, and leaves the teardown to the sandbox's keeper.
func Main(system System) int {
	if len(system.Args) > 0 && system.Args[0] == confineCommand {
		return confine.Main(system.Args[1:])
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	app := &app{System: system}
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("a bug in cuebox: %v", cause)
			}
		}()
		done <- app.dispatch(ctx, system.Args)
	}()

	var first os.Signal
	select {
	case err := <-done:
		return app.conclude(err)
	case first = <-signals:
	}
	cancel()
	for interrupted := time.Now(); ; {
		select {
		case err := <-done:
			if !errors.Is(err, context.Canceled) {
				app.conclude(err)
			}
			return signalStatus(first)
		case second := <-signals:
			// timeout(1) and make send one signal twice: to the process, and to its group.
			if second == os.Interrupt || time.Since(interrupted) > time.Second {
				app.restoreTerminal()
				fmt.Fprintln(app.Stderr, "\ncuebox: leaving now; the sandbox is removed in the background")
				return signalStatus(first)
			}
		}
	}
}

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

func (a *app) errorf(format string, args ...any) {
	fmt.Fprintln(a.safe(a.Stderr), "cuebox:", report.Clean(fmt.Sprintf(format, args...)))
}

// safe keeps what a sandbox printed from passing for a command to GitHub Actions.
func (a *app) safe(w io.Writer) io.Writer {
	if a.getenv("GITHUB_ACTIONS") == "true" {
		return report.Defused(w)
	}
	return w
}

func (a *app) warn(text string) { a.errorf("warning: %s", text) }
