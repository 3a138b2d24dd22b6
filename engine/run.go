package engine

import (
	"context"
	"io"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/internal/warm"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Options tunes a run, or a command on a sandbox.
type Options struct {
	// Events, if set, receives every event.
	Events event.Sink
	// Jobs is how many steps may run at a time; zero means [DefaultJobs].
	Jobs int
	// Labels are noted on the sandbox's record.
	Labels map[string]string
	// Apply takes the sandbox's changes into the checkout if the run passes.
	Apply bool
	// Reseed ignores the data that provision.seeded has saved, and saves it anew.
	Reseed bool
	// Tests tunes the validate steps of a run. Watch mode takes no notice of it.
	Tests TestOptions
	// Console, if set, gives one step input and a terminal.
	Console Console
	// Sharding runs only a part of the test files, or runs them in several sandboxes.
	Sharding Sharding

	// shares narrows the run to a part of its test files, and then to a part of that.
	shares []suite.Share
}

// TestOptions tunes the validate steps.
type TestOptions struct {
	// FailOnFlaky fails a step that passed only on a retry, its own or its test runner's.
	FailOnFlaky bool
	// Repeat, if above 1, runs each step that often, and without retries.
	Repeat int
	// Command is the command line that runs this profile. The advice on failed tests adds --step and their files to it.
	Command []string
}

// Console is the caller's side of a step's terminal. What the step prints comes as events, like that of any other.
type Console struct {
	// Step is the id of the step's operation.
	Step     string
	Stdin    io.Reader
	Terminal *runners.Terminal
}

// DefaultJobs does not follow the number of processors, since end-to-end steps mostly wait.
const DefaultJobs = execute.DefaultJobs

// Run provisions a sandbox, validates it, and tears it down or keeps it as the plan says.
//
// When ctx ends the run is cancelled, and Run still tears down before it returns.
// How the run went is in the result; an error, such as a secret that is not set,
// is a [spec.Problems] and means that nothing was begun.
func (e *Engine) Run(ctx context.Context, p *plan.Plan, options Options) (event.Result, error) {
	r, err := newShardedRun(e, p, options)
	if err != nil {
		return event.Result{}, err
	}
	return r.run(ctx)
}

// Up is [Engine.Run] for a plan made with ProvisionOnly: it keeps the sandbox if it became ready, and only then.
func (e *Engine) Up(ctx context.Context, p *plan.Plan, options Options) (event.Result, error) {
	draft, err := e.env.Draft(p, options.Events)
	if err != nil {
		return event.Result{}, err
	}
	return e.run(ctx, draft, options, execute.Hooks{}, keepIfPassed), nil
}

// run is one run, from its first event to its last.
func (e *Engine) run(ctx context.Context, draft *session.Draft, options Options, hooks execute.Hooks, keep keepRule) event.Result {
	p := draft.Plan.Plan
	report := execute.Begin(draft.Events, p, p.Operations, p.Warnings)

	owned, err := launch.New(ctx, draft, launch.Options{Keeper: e.keeper, Labels: options.Labels})
	if err != nil {
		report.Fail(ctx, err)
		return report.Finish()
	}

	recorder := warm.Record(ctx, owned, draft.ForReuse) // for a later run that reuses the sandbox
	round := execute.NewRound(owned.Session, report, options.forRound(recorder.Hooks(ctx, hooks)))
	round.ProvisionAndValidate(ctx)
	round.TearDown(ctx, keep(owned.Session, report.Verdict()))
	recorder.Save(ctx, report)

	owned.Close()
	return report.Finish()
}

func (o Options) forRound(hooks execute.Hooks) execute.Options {
	return execute.Options{
		Jobs: o.Jobs, Apply: o.Apply, Reseed: o.Reseed, Hooks: hooks, Tests: execute.TestOptions(o.Tests), Shares: o.shares, Console: execute.Console(o.Console),
	}
}

// keepRule says whether a sandbox stays after its run.
type keepRule func(*session.Session, event.Verdict) bool

func keepAsPlanned(s *session.Session, verdict event.Verdict) bool {
	cleanup := s.Plan.Cleanup
	if verdict == event.Cancelled {
		return cleanup == "never" && !s.Handle.Record().ReadyAt.IsZero()
	}
	return cleanup == "never" || cleanup == "on_success" && verdict != event.Passed
}

func keepIfPassed(_ *session.Session, verdict event.Verdict) bool { return verdict == event.Passed }
