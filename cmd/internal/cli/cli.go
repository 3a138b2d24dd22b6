// Package cli is cuebox's command line. It parses flags, wires the runners to
// the engine and the engine to the reporters, and picks the exit status.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/cuebox/cuebox/runners/builtin"
	"github.com/cuebox/cuebox/runners/confine"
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
	if len(system.Args) == 3 && system.Args[0] == carryCommand {
		signal.Ignore(syscall.SIGPIPE) // it has work to finish when nobody reads its report
		app := &app{System: system}
		options := app.runnerOptions(system.Args[1])
		if self, err := os.Executable(); err == nil { // Only a gateway needs it, and says so.
			options.Confiner = []string{self, confineCommand}
		}
		return app.conclude(builtin.Carry(context.Background(), options, system.Args[2], system.Stdout))
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	app := &app{System: system, out: &checkedOutput{file: system.Stdout, cancel: cancel, kept: map[string]bool{}}}
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("a bug in cuebox: %v\nPlease report it, with this:\n%s", cause, debug.Stack())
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
				fmt.Fprintln(app.Stderr, "\ncuebox: leaving now; the sandbox is removed in the background, unless it is kept")
				return signalStatus(first)
			}
		}
	}
}
