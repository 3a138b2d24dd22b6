package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

const watchKeys = "r reruns all, f reruns what failed, p provisions afresh, q quits"

func watchCommand() command {
	return command{
		name: "watch", group: groupRun, operands: "[DIR] [-- COMMAND...]", most: 1, takesCommand: true,
		summary:  "Keep a sandbox warm, and redo what each change touches",
		details:  "On a terminal " + watchKeys + ".\nQuitting removes the sandbox.",
		examples: []string{"cuebox watch", "cuebox watch -- go test ./e2e/...", "cuebox watch --json | jq -r .verdict"},
		declare: func(flags *pflag.FlagSet) action {
			var w watchFlags
			w.declareOne(flags)
			w.declareRunner(flags)
			w.declareSteps(flags)
			declareShell(flags, &w.shell)
			declareJobs(flags, &w.options.Jobs)
			flags.BoolVar(&w.options.Poll, "poll", false, "look at the files instead of waiting for the system's events")
			flags.BoolVar(&w.json, "json", false, "print one line of JSON for each verdict, and all else to standard error")
			return onEngine(w.run)
		},
	}
}

type watchFlags struct {
	selection
	options engine.WatchOptions
	json    bool
}

func (w *watchFlags) run(ctx context.Context, a *app, e *engine.Engine, in input) error {
	if err := checkJobs(w.options.Jobs); err != nil {
		return err
	}
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	var fatal error
	w.options.Plan = func(ctx context.Context) (*plan.Plan, error) {
		p, err := w.one(ctx, a, in, e.Plan)
		if problems, _ := errors.AsType[spec.Problems](err); slices.ContainsFunc(problems, func(p spec.Problem) bool { return p.Runaway }) {
			fatal = err // An evaluation that ran away cannot be stopped, but by leaving.
			quit()
		}
		return p, err
	}
	screen := a.Stdout
	if w.json {
		screen = a.Stderr
	}
	view := report.TerminalOptions{Causes: true}
	if isTerminal(a.Stdin) && isForeground(a.Stdin) && a.takeTerminal(readKeysSingly) == nil {
		defer a.restoreTerminal()
		fmt.Fprintln(screen, "Watching:", watchKeys+".")
		w.options.Requests = a.readKeys(quit)
		if !w.json { // Its lines may come to the same screen, where nothing must stand below them.
			view.Idle = watchKeys
		}
	}
	listeners := a.listen(ctx, screen, nil, view)
	defer listeners.close()
	verdicts := report.NewSpool(a.Stdout)
	defer verdicts.Drain(ctx)
	w.options.Events = func(e event.Event) {
		listeners.handle(e)
		// A round that a change overtook has no verdict to tell.
		if finished, ok := e.Body.(event.RunFinished); ok && w.json && finished.Verdict != event.Cancelled {
			if report.WriteJSON(verdicts, []event.Result{finished.Result}, false) != nil {
				quit()
			}
		}
	}
	for _, stream := range []*os.File{a.Stdout, a.Stderr} {
		if info, err := stream.Stat(); err == nil && info.Mode().IsRegular() {
			w.options.Transcripts = append(w.options.Transcripts, info)
		}
	}
	err := e.Watch(ctx, in.folder(), w.options)
	return cmp.Or(err, fatal)
}

func (a *app) readKeys(quit func()) <-chan engine.WatchRequest {
	const endOfTransmission = 4
	meanings := map[byte]engine.WatchRequest{'r': engine.RerunAll, '\n': engine.RerunAll, '\r': engine.RerunAll, 'f': engine.RerunFailed, 'p': engine.ProvisionAfresh}
	requests := make(chan engine.WatchRequest, 1)
	go func() {
		defer quit()
		for key := []byte{0}; ; {
			if _, err := a.Stdin.Read(key); err != nil || key[0] == 'q' || key[0] == endOfTransmission {
				return
			}
			if request, ok := meanings[key[0]]; ok {
				select {
				case requests <- request:
				default: // The engine is busy, and q must still get through.
				}
			}
		}
	}()
	return requests
}
