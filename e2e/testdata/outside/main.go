// Command outside runs the spec in one folder, with its state in another, on a runner that cuebox has never heard of.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"

	"example.com/outside/memrunner"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir, stateDir string) error {
	place := memrunner.New()
	defer place.Close()
	e := engine.New(engine.Config{StateDir: stateDir, Runners: []runners.Runner{place.Runner()}})
	defer e.Close()

	loaded, err := spec.Load(ctx, dir, spec.Options{Runners: []string{"elsewhere"}})
	if err != nil {
		return err
	}
	profile, err := loaded.Profile(ctx, "")
	if err != nil {
		return err
	}
	p, err := e.Plan(ctx, profile, plan.Request{})
	if err != nil {
		return err
	}
	result, err := e.Run(ctx, p, engine.Options{Events: func(e event.Event) {
		if output, ok := e.Body.(event.Output); ok {
			os.Stdout.Write(output.Data)
		}
	}})
	fmt.Printf("%s on %s, failures: %v, left: %v\n", result.Verdict, result.Runner, result.Failures, place.Left())
	return err
}
