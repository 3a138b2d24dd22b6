package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

func runCommand() command {
	return command{
		name: "run", group: groupRun, operands: "[DIR]... [-- COMMAND...]", most: -1, takesCommand: true,
		summary: "Provision a sandbox, run the checks in it, and remove it",
		details: "DIR is a repository's root, by default this folder. A COMMAND replaces the spec's validate steps\n" +
			"with that one step on the host. At a terminal the command gets that terminal.\nSeveral folders and profiles run side by side. DIR/... is every project below DIR.",
		examples: []string{
			"cuebox run",
			"cuebox run -p e2e --runner docker --keep",
			"cuebox run -- pytest e2e/tests",
			"cuebox run --step suite -- tests/test_orders.py",
			"cuebox run --reuse --step suite",
			"cuebox run --split 4",
			"cuebox run ./... --changed origin/main",
			"cuebox run --all --shard 1/4 --report out",
		},
		declare: func(flags *pflag.FlagSet) action {
			var r runFlags
			r.declareSpec(flags)
			r.declareMany(flags)
			r.declareRunner(flags)
			r.declareSteps(flags)
			r.declareAudit(flags)
			declareShell(flags, &r.shell)
			declareJobs(flags, &r.options.Jobs)
			flags.BoolVar(&r.request.Keep, "keep", false, "leave the sandbox running afterwards")
			flags.BoolVar(&r.reuse, "reuse", false, "run in the kept sandbox of this folder and profile, brought up to date, and keep it")
			flags.BoolVar(&r.options.Apply, "apply", false, "take the sandbox's changes into the checkout if the run passes")
			flags.BoolVarP(&r.noTTY, "no-tty", "T", false, "give the command no terminal")
			flags.BoolVar(&r.failFast, "fail-fast", false, "cancel the other runs when one does not pass")
			flags.BoolVar(&r.options.Tests.FailOnFlaky, "fail-on-flaky", false, "fail a step or test that passes only on a retry")
			flags.IntVar(&r.options.Tests.Repeat, "repeat", 1, "run each validate step `N` times, without retries, and give each test's failure rate")
			flags.IntVar(&r.options.Sharding.Split, "split", 1, "deal the test files out over `N` sandboxes, as one run")
			flags.StringVar(&r.options.Sharding.Timings, "timings", "", "deal them out, for --shard and --split, by the times in the report `FILE`")
			r.locked = declareLocked(flags)
			flags.BoolVar(&r.cache, "cache", false, "skip a run that has passed before with the same inputs")
			declareReseed(flags, &r.options.Reseed)
			r.outputs.declare(flags)
			return declareCacheDir(flags, func(ctx context.Context, a *app, in input) error {
				if err := cmp.Or(checkJobs(r.options.Jobs), r.check()); err != nil {
					return err
				}
				r.request.Keep = r.request.Keep || r.reuse
				return onEngine(r.run)(ctx, a, in)
			})
		},
	}
}

type runFlags struct {
	selection
	options  engine.Options
	failFast bool
	reuse    bool
	noTTY    bool
	locked   func(planner) planner
	cache    bool
	outputs  outputs
}

func (r *runFlags) check() error {
	switch {
	case r.options.Tests.Repeat < 1 || r.options.Sharding.Split < 1:
		return usagef("--repeat and --split must be at least 1")
	case r.options.Sharding.Timings != "" && r.shard.count == 0 && r.options.Sharding.Split == 1:
		return usagef("--timings is for --shard and --split")
	case r.reuse && (r.cache || r.options.Sharding.Split > 1):
		return usagef("--reuse runs in one sandbox and keeps it, so --cache and --split cannot go with it")
	}
	return nil
}

func (r *runFlags) run(ctx context.Context, a *app, e *engine.Engine, in input) error {
	planned, err := r.planAll(ctx, a, in, r.runnable(e))
	if err == nil && r.shard.count > 0 && r.outputs.dir != "" {
		state, _ := a.stateDir() // the engine could not have been made without it
		r.outputs.shard, err = r.shard.manifest(ctx, slices.Concat(planned.choices, planned.broken), append(r.outputs.paths(), state))
	}
	if err != nil {
		return errors.Join(err, r.refuse(ctx, a, err))
	}
	choices, plans, refused := planned.choices, planned.plans, planned.refuse(a)
	if len(plans)+len(refused) == 0 && r.shard.count > 0 {
		a.warn("this shard has nothing to run")
	}
	a.mayKeep = r.options.Apply
	screen := r.outputs.screen(a)
	listeners := a.listen(ctx, screen, plans, report.TerminalOptions{Stream: in.command != nil, Next: r.nextSteps(choices, plans, in.command)})
	r.options.Events = listeners.handle
	lent := new(console)
	if step := a.stepForTerminal(plans, r.steps, screen); step != "" && in.command != nil && !r.noTTY && r.options.Sharding.Split == 1 {
		ctx, lent = a.lendTerminal(ctx, step, screen, listeners, &r.options)
		defer lent.cancel()
	}
	results, err := r.runAll(ctx, r.executor(a, e), choices, plans)
	results = append(results, refused...)
	listeners.close()
	defer listeners.conclude(results)
	if err := errors.Join(err, r.outputs.write(a, results)); err != nil {
		return err
	}
	if lent.cancelled.Load() {
		return exitWith(signalStatus(os.Interrupt))
	}
	return exitWith(exitStatusOf(results))
}

// runnable also makes sure that a plan's secrets can be read, and its tests dealt out.
func (r *runFlags) runnable(e *engine.Engine) planner {
	planWith := r.locked(e.Plan)
	return func(ctx context.Context, profile *spec.Profile, request plan.Request) (*plan.Plan, error) {
		p, err := planWith(ctx, profile, request)
		if err == nil {
			err = e.CheckSecrets(p)
		}
		if err == nil {
			err = e.CheckSharding(p, r.options)
		}
		return p, err
	}
}

type executor func(context.Context, *plan.Plan, engine.Options) (event.Result, error)

func (r *runFlags) executor(a *app, e *engine.Engine) executor {
	if r.reuse {
		return e.Reuse
	} else if !r.cache {
		return e.Run
	}
	state, _ := a.stateDir() // the engine could not have been made without it
	cache := engine.Cache{Dir: cmp.Or(a.cacheDir, filepath.Join(state, "cache")), Outputs: r.outputs.paths()}
	return func(ctx context.Context, p *plan.Plan, options engine.Options) (event.Result, error) {
		return e.RunCached(ctx, p, cache, options)
	}
}

func (r *runFlags) runAll(ctx context.Context, run executor, choices []choice, plans []*plan.Plan) ([]event.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make([]event.Result, len(plans))
	var runs errgroup.Group
	runs.SetLimit(r.options.Jobs)
	for i, p := range plans {
		runs.Go(func() (err error) {
			options := r.options
			options.Tests.Command = r.commandFor(choices[i])
			if choices[i].byFile {
				options.Sharding.Shard, options.Sharding.Shards = r.shard.index, r.shard.count
			}
			if r.reuse {
				options.Tests.Command = append(options.Tests.Command, "--reuse")
			}
			results[i], err = run(ctx, p, options)
			if r.failFast && results[i].Verdict != event.Passed {
				cancel()
			}
			return err
		})
	}
	return results, runs.Wait()
}

// refuse tells the reports and the hub of runs that never began.
func (r *runFlags) refuse(ctx context.Context, a *app, why error) error {
	result := event.Result{Verdict: event.Error, Cause: event.CauseInfrastructure, Failures: []event.Failure{{Message: why.Error()}}}
	if isMistake(why) {
		result.Cause = event.CauseProject
	}
	if ctx.Err() != nil {
		result = event.Result{Verdict: event.Cancelled}
	}
	hub := a.hub(a.warn)
	hub.Handle(event.Event{Time: time.Now(), Body: event.RunFinished{Result: result}})
	hub.Close()
	return r.outputs.write(a, []event.Result{result})
}
