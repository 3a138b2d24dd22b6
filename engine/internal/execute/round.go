// Package execute carries out a plan's operations in an open sandbox, and gives the verdict.
package execute

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/command"
	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/graph"
	"github.com/cuebox/cuebox/engine/internal/seed"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/suite"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// DefaultJobs is how many steps may run at a time, unless Options says.
const DefaultJobs = 8

// auditTimeout bounds the last look at the services.
const auditTimeout = time.Minute

// Options tunes a round.
type Options struct {
	Jobs int
	// Apply takes the sandbox's changes into the checkout if the run passes.
	Apply bool
	Hooks Hooks
	Tests TestOptions
	// Shares narrows the validate steps to a part of their test files, and then to a part of that.
	Shares  []suite.Share
	Console Console
	// Reseed passes over the saved data of provision.seeded.
	Reseed bool
}

// Console gives the step with this id input and a terminal.
type Console struct {
	Step     string
	Stdin    io.Reader
	Terminal *runners.Terminal
}

// Hooks let a client take part in a round. Each may be nil, and all but Provisioned may be called side by side.
type Hooks struct {
	// Before comes first in each operation. If it reports done, the operation has nothing left to do.
	Before func(ctx context.Context, s *session.Session, op plan.Operation) (done bool, err error)
	// After comes last in each operation that went well.
	After func(ctx context.Context, s *session.Session, op plan.Operation) error
	// Creating may change a service's container just before it is created.
	Creating func(ctx context.Context, s *session.Session, op plan.Operation, container *runners.Container) error
	// Provisioned comes just before the validate steps.
	Provisioned func()
	// Built is told of the files of each build, whatever its outcome.
	Built func(op plan.Operation, files *dockerfile.Context)
	// Spawned is told of the process of each command on the host.
	Spawned func(plan.Command, runners.Process)
}

// Round is one pass over operations of a sandbox, with one verdict. A run has one round.
type Round struct {
	session  *session.Session
	report   *Report
	options  Options
	operator *operator
}

// NewRound returns a round over the operations of report. The session must own its sandbox.
func NewRound(s *session.Session, report *Report, options Options) *Round {
	report.Amend(func(result *event.Result) { result.Logs = s.Env.Store.Logs(s.ID) })
	report.session = s
	commands := command.New(s, options.Hooks.Spawned)
	o := &operator{session: s, commands: commands, report: report, options: options}
	o.seeding = &seeding{operator: o, session: s, seeder: seed.New(s, options.Reseed)}
	o.dataUsed.Store(s.Handle.Record().State != state.Requested)
	return &Round{session: s, report: report, options: options, operator: o}
}

// ProvisionAndValidate runs the first two stages, within the plan's time limit.
func (r *Round) ProvisionAndValidate(ctx context.Context) {
	defer r.report.SkipRest(notProvisioned, plan.Provision, plan.Validate)
	defer r.operator.seeding.seeder.Release()
	limited, cancel := fault.WithTimeout(ctx, r.session.Plan.Timeout, "constraints.timeout")
	defer cancel()
	work, abort := context.WithCancelCause(limited)
	defer abort(nil)
	stopListening := r.abortOnDeath(abort)
	defer stopListening()
	defer r.guardGateways(work, abort)()

	if r.has(plan.Provision) || r.session.Handle.Record().State != state.Ready {
		provisioned := r.moveTo(work, state.Provisioning) && r.runStage(work, abort, plan.Provision) && r.moveTo(work, state.Ready)
		if !provisioned {
			return
		}
	}
	if !r.has(plan.Validate) {
		r.audit(ctx)
		return
	}
	if !r.moveTo(work, state.Active) {
		return
	}
	if r.options.Hooks.Provisioned != nil {
		r.options.Hooks.Provisioned()
	}
	r.session.Stack.Supervisor.BeginValidation(work)
	r.runStage(work, abort, plan.Validate)
	r.audit(ctx)
	r.moveTo(ctx, state.Ready)
}

func (r *Round) has(stage plan.Stage) bool {
	return slices.ContainsFunc(r.report.operations, func(op plan.Operation) bool { return op.Stage == stage })
}

func (r *Round) moveTo(ctx context.Context, to state.State) bool {
	r.session.NoteAddresses()
	err := r.session.Handle.Move(ctx, to)
	if err != nil {
		r.report.Fail(ctx, err)
	}
	return err == nil
}

// runStage runs the operations of one stage, up to the first error, and reports whether the round is still passing.
func (r *Round) runStage(ctx context.Context, abort context.CancelCauseFunc, stage plan.Stage) bool {
	everywhere := suite.InEveryShare(r.report.operations)
	laterShare := slices.ContainsFunc(r.options.Shares, func(share suite.Share) bool { return share.Index > 0 })
	r.walk(ctx, func(op plan.Operation) bool { return op.Stage == stage }, func(ctx context.Context, i int) bool {
		if stage == plan.Validate && laterShare && !everywhere[r.report.operations[i].ID] {
			r.report.skip(i, "it runs in the first share")
			return true
		}
		ok := r.perform(ctx, i)
		if !ok && r.report.Verdict() == event.Error {
			abort(errAborted)
		}
		return ok
	})
	return r.report.passing()
}

// walk calls run for each of the chosen operations as soon as the plan's graph allows, and skips those that it rules out.
func (r *Round) walk(ctx context.Context, chosen func(plan.Operation) bool, run func(ctx context.Context, i int) bool) {
	var (
		nodes   []graph.Node
		indices []int
	)
	for i, op := range r.report.operations {
		if chosen(op) {
			nodes = append(nodes, graph.Node{ID: op.ID, Needs: op.Needs, After: op.After, Limited: op.Kind == plan.KindStep})
			indices = append(indices, i)
		}
	}
	graph.Walk{
		Limit: cmp.Or(r.options.Jobs, DefaultJobs),
		Run:   func(ctx context.Context, node int) bool { return run(ctx, indices[node]) },
		Skip: func(node int, unmet string) {
			i := indices[node]
			if unmet == "" {
				r.report.skip(i, r.report.interrupt(ctx, r.report.operations[i].Stage))
			} else {
				r.report.skip(i, "it needs "+strings.TrimPrefix(unmet, "step:")+", which did not pass")
			}
		},
	}.Over(ctx, nodes)
}

// perform runs one operation and records how it ended.
func (r *Round) perform(ctx context.Context, i int) bool {
	op := r.report.operations[i]
	outcome := event.Outcome{Status: event.StatusPassed, Started: time.Now(), Attempts: 1}
	r.session.Events.Emit(event.OperationStarted{ID: op.ID, Attempt: 1})
	out := newOutput(r.session, op.ID)
	err := fault.Contain(func() error { return r.operator.perform(ctx, op, out, &outcome) })
	outcome.Log, outcome.Duration = out.close(), time.Since(outcome.Started)
	if err != nil {
		judged := r.report.judge(ending{
			op: op, err: err, interrupt: context.Cause(ctx), tail: out.tail.String(), workspace: r.session.Plan.Workspace.Strategy,
		})
		outcome.Status, outcome.Reason = judged.status, judged.reason
	}
	r.report.conclude(i, outcome)
	return err == nil
}

// abortOnDeath ends the round at the first death of a service or process.
func (r *Round) abortOnDeath(abort context.CancelCauseFunc) (stop func()) {
	deaths := r.session.Stack.Supervisor.Deaths()
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case death := <-deaths:
				r.report.broke(death)
				abort(errAborted)
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		for len(deaths) > 0 {
			r.report.broke(<-deaths)
		}
	}
}

// audit makes sure that the services ran up to the end of the last step.
func (r *Round) audit(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	failures := r.session.Stack.Supervisor.EndValidation(bounded)
	if ctx.Err() != nil {
		r.report.interrupt(ctx, plan.Provision)
		return
	}
	for _, failure := range failures {
		r.report.broke(failure)
	}
}
