package execute

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Each part of teardown has a deadline of its own, so that one that hangs cannot cost the next its turn.
const (
	teardownStepsTimeout = 10 * time.Minute
	evidenceTimeout      = 5 * time.Minute
)

// TearDown saves the evidence, and removes the sandbox or keeps it. It goes on when ctx has ended.
func (r *Round) TearDown(ctx context.Context, keep bool) {
	s, interrupted := r.session, ctx.Err
	if r.options.Console.Step != "" && interrupted() != nil {
		r.report.Cancel() // Ctrl-C reaches such a step first, which may end in any way
	}
	ctx = context.WithoutCancel(ctx)
	if r.report.Verdict() == event.Error && s.Handle.Record().State != state.Failed {
		r.moveTo(ctx, state.Failed)
	}
	runSteps := !keep
	r.operator.untested = keep && !r.has(plan.Validate)
	r.walkTeardown(ctx, runSteps)
	_ = s.Egress.Collect(ctx) // The tests are over, so a gateway that dies now spoils nothing.
	r.returnWrites(ctx, keep)
	if keep && r.report.result.Reused && r.report.passing() {
		listServices(s, r.report) // their logs grow for as long as the sandbox lives
	} else {
		saveServiceLogs(ctx, s, r.report)
	}

	if r.options.Apply && r.report.passing() {
		if interrupted() != nil {
			r.report.Cancel()
		} else {
			r.apply(ctx)
		}
		keep = keep || !r.report.passing() // changes that were not applied must not be lost
	}
	if keep && r.keep(ctx, runSteps) {
		r.report.SkipRest("the sandbox is kept", plan.Teardown)
		return
	}
	r.performKind(ctx, plan.KindRemove)
}

// TearDown runs a plan's teardown stage by itself, and removes the sandbox. It is no run, so it tells of no result.
func TearDown(ctx context.Context, s *session.Session, jobs int) error {
	withoutSteps := s.Handle.Record().TeardownRan
	if err := s.ApplyPolicies(ctx); err != nil && !withoutSteps {
		s.Events.Warnf("the teardown steps are left out: %v", err)
		withoutSteps = true
	}
	report := quietReport(s.Events, slices.DeleteFunc(slices.Clone(s.Plan.Operations), func(op plan.Operation) bool {
		return op.Stage != plan.Teardown || withoutSteps && op.Kind == plan.KindStep
	}))
	NewRound(s, report, Options{Jobs: jobs}).TearDown(ctx, false)
	var errs []error
	for _, failure := range report.failures() {
		errs = append(errs, &fault.Error{Failure: failure})
	}
	return errors.Join(errs...)
}

// walkTeardown runs what the plan puts before the removal. A sandbox that is to live on gets no steps and no stop.
func (r *Round) walkTeardown(ctx context.Context, runSteps bool) {
	unmasked := r.session.Secrets.Unmasked
	if len(unmasked) > 0 {
		r.report.warn("artifacts and logs are not saved anew, and teardown steps lack a secret: " + unmasked.Error())
	}
	chosen := func(op plan.Operation) bool {
		if op.Kind == plan.KindArtifacts {
			return len(unmasked) == 0
		}
		return runSteps && op.Stage == plan.Teardown && op.Kind != plan.KindRemove
	}
	steps, cancel := fault.WithTimeout(ctx, min(r.session.Plan.Timeout, teardownStepsTimeout), "the limit on teardown steps")
	defer cancel()
	r.walk(ctx, chosen, func(ctx context.Context, i int) bool {
		switch {
		case r.report.operations[i].Kind != plan.KindStep:
			return r.performInTime(ctx, i)
		case steps.Err() != nil:
			r.report.skip(i, r.report.interrupt(steps, plan.Teardown))
			return false
		}
		return r.perform(steps, i)
	})
}

func (r *Round) performKind(ctx context.Context, kind plan.Kind) {
	if i := slices.IndexFunc(r.report.operations, func(op plan.Operation) bool { return op.Kind == kind }); i >= 0 {
		r.performInTime(ctx, i)
	}
}

// performInTime is for the teardown operations that are no steps.
func (r *Round) performInTime(ctx context.Context, i int) bool {
	limit := evidenceTimeout
	switch op, p := r.report.operations[i], r.session.Plan; op.Kind {
	case plan.KindRemove:
		limit = state.RemovalTimeout
	case plan.KindStop: // at worst each waits for the one before
		limit += op.Stop.Grace * time.Duration(len(p.Of(plan.KindStart))+len(p.Of(plan.KindProcess)))
	}
	ctx, cancel := fault.WithTimeout(ctx, limit, "the limit on teardown")
	defer cancel()
	return r.perform(ctx, i)
}

// stop stops each service and process once all that depend on it have stopped. What fails to is killed with the sandbox.
func (o *operator) stop(ctx context.Context, grace time.Duration, log io.Writer) error {
	s := o.session
	failure := walk(ctx, s.Plan.Operations, reversed(s.Plan.Operations), func(ctx context.Context, op plan.Operation) error {
		var err error
		switch {
		case op.Start != nil && s.HasEngine():
			err = s.Stack.Stop(ctx, op.Name, symbol.Expand(*op.Start, s.ContainerValues()), grace, log)
		case op.Process != nil:
			err = s.Stack.Processes.Stop(ctx, s.ID, op.Name, grace)
		}
		if err != nil {
			o.report.warn(err.Error())
		}
		return nil
	})
	if ctx.Err() != nil {
		return nil // the removal kills the rest
	}
	return failure
}

func (o *operator) remove(ctx context.Context) error {
	if err := o.session.Handle.Move(ctx, state.Destroying); err != nil {
		o.report.warn(err.Error()) // a full disk must not keep containers alive
	}
	return o.session.Destroy(ctx)
}

// returnWrites copies what a run on another machine wrote back into the checkout, under the strategy none.
func (r *Round) returnWrites(ctx context.Context, keep bool) {
	s := r.session
	if s.Plan.Workspace.Strategy != workspace.None || s.Files.Local() == nil || !s.Files.Pushed() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	pull := s.Files.PullAll
	if keep {
		pull = s.Files.PullReadable // the rest comes when the sandbox is removed
	}
	if err := pull(ctx); err != nil {
		r.report.warn("some files that the run wrote could not be copied back: " + err.Error())
	}
}

// apply takes the changes of a run that passed into the checkout.
func (r *Round) apply(ctx context.Context) {
	s := r.session
	if s.Plan.Workspace.Strategy == workspace.None {
		return
	}
	defer s.Files.Close()
	var changes *workspace.Changes
	err := s.Files.FetchChanges(ctx)
	if err == nil {
		changes, err = s.Files.Apply(ctx, workspace.ApplyOptions{})
	}
	if err != nil {
		r.report.broke(fault.Newf("the run passed, but its changes were not applied: %v", err).
			Fixf("The sandbox is kept: see `cuebox diff %[1]s` and `cuebox apply %[1]s --help`.", s.ID).Blame(event.CauseProject))
		return
	}
	s.Events.Notef("files applied to %s: %d", s.Plan.Dir, len(changes.Entries))
}

func (r *Round) keep(ctx context.Context, teardownRan bool) bool {
	err := r.session.Handle.Update(ctx, func(record *state.Record) error {
		record.Keep(r.session.Plan.TTL, r.session.Plan.MaxTTL)
		record.TeardownRan = teardownRan
		return nil
	})
	if err == nil {
		if err = r.session.KeepUntil(ctx, r.session.Handle.Record().ExpiresAt); errors.Is(err, runners.ErrNotFound) {
			err = nil // no container was created
		}
	}
	if err != nil {
		r.report.Fail(ctx, err)
		return false
	}
	r.report.Amend(func(result *event.Result) { result.KeptUntil = r.session.Handle.Record().ExpiresAt })
	return true
}
