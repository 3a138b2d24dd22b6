// Package warm redoes in a running sandbox what has become stale.
//
// Watch mode tells [Rounds] of each change. [Reuse] is one such round in a new process, which finds the changes by looking.
package warm

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/launch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Rounds has the executor redo what is stale in a sandbox, one round at a time and in the background.
// While a round is in flight, only Done, Stop and Sift may be called.
type Rounds struct {
	session *session.Session
	claims  *launch.Claims
	jobs    int
	tracker *redo.Tracker

	outputs   *outputs
	builds    *builds
	mounts    *mounts
	data      *dataFolders
	children  *children
	tidier    tidier
	addresses *addresses

	// running is the round in flight, if any.
	running *round
	// verdictStale is set while the last round's verdict no longer stands.
	verdictStale bool
	// outdated holds operations of earlier plans, whose products must go before the next round.
	outdated []plan.Operation
	// warnings holds those of the plan that have not been shown.
	warnings []spec.Problem
}

type round struct {
	cancel context.CancelFunc
	// result and ended are set when done is closed.
	done   chan struct{}
	result event.Result
	ended  time.Time
}

// NewRounds takes over the addresses, and what is known of steps' output, from the rounds of the sandbox before, which may be nil.
func NewRounds(owned *launch.Owned, jobs int, earlier *Rounds) *Rounds {
	r := newRounds(owned)
	if earlier != nil {
		r.addresses, r.outputs = earlier.addresses, earlier.outputs
	}
	r.jobs, r.outputs = jobs, outputsOf(owned.Session, r.outputs)
	return r
}

func newRounds(owned *launch.Owned) *Rounds {
	s := owned.Session
	return &Rounds{
		session: s, claims: owned.Claims, tracker: redo.New(s.Plan.Plan), warnings: s.Plan.Warnings,
		builds:    &builds{files: map[string]*dockerfile.Context{}},
		mounts:    &mounts{session: s, byStart: map[string][]mount{}},
		addresses: newAddresses(),
		data:      &dataFolders{byCreate: map[string][]string{}},
		children:  &children{byCommand: map[string][]runners.Process{}},
	}
}

// Sift sets aside the changes that are taken for steps' output. Of the other edits, the urgent ones may cancel a round.
func (r *Rounds) Sift(changed []string) (edits, urgent []string) { return r.outputs.sift(changed) }

// Revalidate has the next round run every validate step.
func (r *Rounds) Revalidate(cause string) { r.tracker.Revalidate(cause) }

// Adopt makes next the plan of the sandbox.
func (r *Rounds) Adopt(next *plan.Plan, cause string) error {
	shown := r.session.Plan.Warnings
	if err := r.session.ReplacePlan(next); err != nil {
		return err
	}
	outdated := r.tracker.Replan(next, cause)
	r.outdated, r.verdictStale = append(r.outdated, outdated...), r.verdictStale || len(outdated) > 0
	r.warnings = slices.DeleteFunc(slices.Clone(next.Warnings), func(p spec.Problem) bool { return slices.Contains(shown, p) })
	return nil
}

// Begin marks what the edits make stale, and reports whether it started a round. If blocked is set, that is the verdict.
func (r *Rounds) Begin(ctx context.Context, edits []string, blocked error) bool {
	s := r.session
	r.markEdits(ctx, slices.Concat(edits, r.outputs.take()))
	if ctx.Err() != nil {
		return false
	}
	if blocked != nil {
		r.ReportError(ctx, blocked)
		return false
	}
	for _, name := range s.Stack.Supervisor.Unhealthy() {
		r.tracker.Died(name, name+" had died")
	}
	r.mounts.markLost(r.tracker)
	if r.tracker.Idle() && !r.verdictStale {
		s.Events.Notef("nothing needs to be redone")
		return false
	}
	operations := slices.Concat(r.tracker.Due(), s.Plan.Of(plan.KindArtifacts))
	report := execute.Begin(s.Events, s.Plan.Plan, operations, r.warnings)
	ctx, cancel := context.WithCancel(ctx)
	running := &round{cancel: cancel, done: make(chan struct{})}
	r.running, r.warnings = running, nil
	r.outputs.roundBegan()
	go func() {
		defer close(running.done)
		r.work(ctx, report, operations)
		running.ended = r.outputs.stamp()
		running.result = report.Finish()
	}()
	return true
}

// markEdits tells the tracker of edits, and carries out the develop.watch rules that they call for.
func (r *Rounds) markEdits(ctx context.Context, edits []string) {
	s := r.session
	// A context outside the repository is read where it lies, so both places count.
	isBuiltFrom := func(build, file string) bool {
		files := r.builds.of(build)
		return files != nil && (files.Uses(filepath.Join(s.Files.Local().Dir(), file)) || files.Uses(filepath.Join(s.Plan.Dir, file)))
	}
	for _, sync := range r.tracker.Changed(edits, isBuiltFrom) {
		service, cause := sync.Rule.Service, redo.Describe(sync.Files)
		if err := syncInto(ctx, s, sync); err == nil {
			s.Events.Notef("%s, and went into %s (%s)", cause, service, sync.Rule.Action)
		} else if ctx.Err() == nil {
			s.Events.Warnf("%s is replaced, since %s failed: %v", service, sync.Rule.Action, err)
			r.tracker.Died(service, cause)
		}
	}
}

// ReportError gives the verdict on a fault that leaves nothing to run until the next change.
func (r *Rounds) ReportError(ctx context.Context, err error) {
	s := r.session
	report := execute.Begin(s.Events, s.Plan.Plan, nil, nil)
	report.Amend(func(result *event.Result) { result.Logs = s.Env.Store.Logs(s.ID) })
	report.Fail(ctx, err)
	report.Finish()
	r.verdictStale = true
}

// Done is closed when the round in flight has ended. It is nil if there is none.
func (r *Rounds) Done() <-chan struct{} {
	if r.running == nil {
		return nil
	}
	return r.running.done
}

// Stop ends the round in flight, if any, and waits until its processes are dead.
func (r *Rounds) Stop() {
	if r.running == nil {
		return
	}
	r.running.cancel()
	<-r.running.done
	result, ended := r.running.result, r.running.ended
	r.running, r.verdictStale = nil, result.Verdict == event.Cancelled || result.Verdict == event.Error
	r.record(result)
	r.outputs.roundEnded(ended, result.Verdict != event.Cancelled)
}

func (r *Rounds) record(result event.Result) {
	r.tracker.Record(result)
	r.addresses.release(result.Outcomes)
}

func (r *Rounds) work(ctx context.Context, report *execute.Report, operations []plan.Operation) {
	hooks := r.hooks(ctx)
	provisioned := hooks.Provisioned
	hooks.Creating, hooks.Provisioned = r.addresses.pin, func() {
		r.addresses.show(r.session)
		provisioned()
	}
	round := execute.NewRound(r.session, report, execute.Options{Jobs: r.jobs, Hooks: hooks})
	r.redo(ctx, round, report, operations)
	round.SaveEvidence(ctx)
	if ctx.Err() != nil {
		report.Cancel() // its steps may have seen some of the new files
	}
}

func (r *Rounds) hooks(ctx context.Context) execute.Hooks {
	return execute.Hooks{
		Before: r.before, After: syncInitially, Built: r.builds.note, Spawned: r.children.note,
		Provisioned: func() { r.tidier.noteProvisioned(ctx, r.session) },
	}
}

func (r *Rounds) before(_ context.Context, s *session.Session, op plan.Operation) (done bool, err error) {
	r.mounts.note(op)
	r.data.note(s, op)
	return false, nil
}

// redo removes what is stale, and carries out the operations of a round.
func (r *Rounds) redo(ctx context.Context, round *execute.Round, report *execute.Report, operations []plan.Operation) {
	err := r.removeStale(ctx, operations)
	if err == nil && len(r.claims.Missing(r.session.Plan)) > 0 {
		err = r.claims.Take(ctx, r.session.Plan)
	}
	if err != nil {
		report.Fail(ctx, err)
	} else {
		round.ProvisionAndValidate(ctx)
	}
}

// removeStale removes what the round is about to make anew, and what the plan no longer has.
// It is not cut short, so that what is left is always known.
func (r *Rounds) removeStale(ctx context.Context, operations []plan.Operation) error {
	s := r.session
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), state.RemovalTimeout)
	defer cancel()
	going := slices.Concat(operations, r.outdated)
	if err := r.children.renew(ctx, going); err != nil {
		return err
	}
	if err := r.tidier.before(ctx, s, operations); err != nil {
		return err
	}
	if len(index.InStage(operations, plan.Provision)) == 0 && len(r.outdated) == 0 {
		return nil
	}
	if s.Handle.Record().State != state.Requested {
		if err := s.Stack.Clear(ctx, clearance(s, going)); err != nil {
			return err
		}
		if err := r.data.empty(ctx, s, operations); err != nil {
			return err
		}
	}
	for deaths := s.Stack.Supervisor.Deaths(); len(deaths) > 0; {
		<-deaths // the dead are among what is made anew
	}
	r.outdated = nil
	r.claims.KeepOnly(s.Plan.Claims)
	return nil
}

// clearance returns what these operations have brought about.
func clearance(s *session.Session, going []plan.Operation) stack.Clearance {
	var clearance stack.Clearance
	remove := func(kind runners.Kind, name string) {
		clearance.Remove = append(clearance.Remove, runners.Resource{Kind: kind, Name: s.Named(name)})
	}
	goes := map[string]bool{}
	for _, op := range going {
		goes[op.ID] = true
		switch {
		case op.Start != nil:
			clearance.Stop = append(clearance.Stop, s.Named(op.Start.Container))
		case op.Process != nil:
			clearance.Kill = append(clearance.Kill, op.Name)
		case op.Network != nil && !op.Network.External:
			remove(runners.KindNetwork, op.Network.Name)
		case op.Volume != nil && !op.Volume.External:
			remove(runners.KindVolume, op.Volume.Name)
		}
	}
	for _, op := range s.Plan.Of(plan.KindCreate) {
		if !goes[op.ID] {
			clearance.Keep = append(clearance.Keep, s.Named(op.Create.Container.Name))
		}
	}
	return clearance
}
