package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners/builtin"
	"github.com/cuebox/cuebox/spec"
)

// run loads the spec in dir and runs its only profile.
func run(ctx context.Context, e *engine.Engine, dir string, events event.Sink) (event.Result, error) {
	loaded, err := spec.Load(ctx, dir, spec.Options{Environ: os.Environ()})
	if err != nil {
		return event.Result{}, err
	}
	profile, err := loaded.Profile(ctx, "")
	if err != nil {
		return event.Result{}, err
	}
	p, err := e.Plan(ctx, profile, plan.Request{})
	if err != nil {
		return event.Result{}, err
	}
	return e.Run(ctx, p, engine.Options{Events: events})
}

// A program loads a spec, runs it and reads its events.
func Example() {
	stateDir, err := os.MkdirTemp("", "cuebox")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(stateDir)
	all := builtin.Runners(builtin.Options{StateDir: stateDir, Environ: os.Environ()})
	e := engine.New(engine.Config{StateDir: stateDir, Environ: os.Environ(), Runners: all})
	defer e.Close()

	result, err := run(context.Background(), e, "testdata/example", func(e event.Event) {
		if finished, ok := e.Body.(event.OperationFinished); ok {
			fmt.Println(finished.ID, finished.Status)
		}
	})
	fmt.Println(result.Verdict, err)
	// Output:
	// workspace passed
	// step:version passed
	// remove passed
	// passed <nil>
}
