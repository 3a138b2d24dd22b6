package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/graph"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/seed"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/supervise"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
)

// seedGrace is how long a seeded service gets to write its data out.
const seedGrace = 30 * time.Second

// seeding carries out a round's seed operations and resets.
type seeding struct {
	operator *operator
	session  *session.Session
	seeder   *seed.Seeder
}

func (d *seeding) perform(ctx context.Context, op plan.Operation, log *output) error {
	if op.ID == index.SaveSeed {
		return d.save(ctx, log)
	}
	events := d.session.Events
	found, err := d.seeder.Find(ctx, func() {
		events.Emit(event.Progress{ID: op.ID, Text: "waiting for another run that seeds the same data"})
	})
	if err != nil {
		return err
	}
	events.Notef("seed %s: %s", found.Outcome, found.Reason)
	d.operator.report.Amend(func(result *event.Result) {
		result.Seeded, result.SeededReason = found.Outcome, events.Mask.String(found.Reason)
	})
	return nil
}

// save stops the services that have the data, saves it, and starts them again as a run that finds the data would.
func (d *seeding) save(ctx context.Context, log *output) error {
	s := d.session
	if !d.seeder.ShouldSave(ctx) {
		d.seeder.Release()
		return nil
	}
	makers := seed.Makers(s.Plan)
	ran := slices.DeleteFunc(seed.Dependants(s.Plan, seed.HoldsData(s.Plan)), func(op plan.Operation) bool {
		return !index.Contains(makers, op.ID)
	})
	switchToClones := func() error { return nil }
	if err := d.stopCleanly(ctx, ran, log); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		s.Events.Warnf("the seeded data is not saved: %v", err)
		d.seeder.Release()
	} else {
		switchToClones = d.seeder.Save(ctx)
	}
	if err := d.clear(ctx, ran); err != nil {
		return err
	}
	if err := switchToClones(); err != nil {
		return err
	}
	return d.redo(ctx, ran, s.Plan.Seed().Skipped, log)
}

// stopCleanly ends the services among these operations, those that depend on others first. Only the seeded ones are given time.
func (d *seeding) stopCleanly(ctx context.Context, operations []plan.Operation, log *output) error {
	s := d.session
	var processes []string
	for _, op := range operations {
		if op.Start != nil {
			s.Stack.Supervisor.Excuse(s.Named(op.Start.Container))
		} else if op.Process != nil {
			processes = append(processes, op.Name)
		}
	}
	if err := s.Stack.Drop(ctx, s.ID, nil, processes); err != nil {
		return err
	}
	return walk(ctx, operations, reversed(operations), func(ctx context.Context, op plan.Operation) error {
		if op.Start == nil {
			return nil
		}
		start := symbol.Expand(*op.Start, s.ContainerValues())
		if !slices.Contains(s.Plan.Seed().Services, start.Service) {
			return s.Stack.Stop(ctx, op.Name, start, 0, log)
		}
		instance, err := s.Sandbox.Attach(start.Container)
		if err := cmp.Or(err, s.Stack.Stop(ctx, op.Name, start, seedGrace, log)); err != nil {
			return err
		}
		status, err := instance.Status(ctx)
		if err == nil && status.ExitCode == fault.Killed {
			return fmt.Errorf("%s did not stop within %.0f s of its stop signal, and was killed; try init: true, or another stop_signal", op.Name, seedGrace.Seconds())
		}
		return err
	})
}

// reversed makes each operation wait for those that wait for it, as stopping needs.
func reversed(operations []plan.Operation) func(plan.Operation) graph.Node {
	dependants := map[string][]string{}
	for _, op := range operations {
		for _, id := range slices.Concat(op.Needs, op.After) {
			dependants[id] = append(dependants[id], op.ID)
		}
	}
	return func(op plan.Operation) graph.Node { return graph.Node{ID: op.ID, Needs: dependants[op.ID]} }
}

// walk calls do for each operation as its node allows, up to the first error.
func walk(ctx context.Context, operations []plan.Operation, nodeOf func(plan.Operation) graph.Node, do func(context.Context, plan.Operation) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	nodes := make([]graph.Node, len(operations))
	for i, op := range operations {
		nodes[i] = nodeOf(op)
	}
	graph.Walk{Limit: 1, Skip: func(int, string) {}, Run: func(ctx context.Context, i int) bool {
		err := fault.Contain(func() error { return do(ctx, operations[i]) })
		if err != nil {
			fail(err)
		}
		return err == nil
	}}.Over(ctx, nodes)
	return context.Cause(ctx)
}

// clear removes the containers and kills the processes of these operations, having saved what they printed.
func (d *seeding) clear(ctx context.Context, operations []plan.Operation) error {
	s := d.session
	var containers, processes, names []string
	for _, op := range operations {
		for _, create := range op.Creates() {
			containers = append(containers, s.Named(create.Container.Name))
		}
		if op.Process != nil {
			processes = append(processes, op.Name)
		}
		if op.Process != nil || op.Start != nil {
			names = append(names, op.Name)
		}
	}
	var copies sync.WaitGroup
	for _, output := range s.Stack.Supervisor.Outputs() {
		if slices.Contains(names, output.Name) && len(s.Secrets.Unmasked) == 0 {
			copies.Go(func() { _ = d.keepOutput(ctx, output) }) // the tests do not depend on it
		}
	}
	copies.Wait()
	return s.Stack.Drop(ctx, s.ID, containers, processes)
}

func (d *seeding) keepOutput(ctx context.Context, output supervise.Output) error {
	path := d.session.Env.Store.Logs(d.session.ID, "services", "earlier", output.Name+".log")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(output.Copy(ctx, log, false, nil), log.Close())
}

// redo carries out provisioning once more, within another operation. Whatever goes wrong in it is no test's failure.
func (d *seeding) redo(ctx context.Context, operations []plan.Operation, skipped []string, log *output) error {
	defer d.session.NoteAddresses()
	nodeOf := func(op plan.Operation) graph.Node { return graph.Node{ID: op.ID, Needs: op.Needs, After: op.After} }
	return walk(ctx, operations, nodeOf, func(ctx context.Context, op plan.Operation) error {
		if slices.Contains(skipped, op.ID) {
			return nil
		}
		switch err := d.operator.perform(ctx, op, log, &event.Outcome{Attempts: 1}); {
		case err == nil || op.Ready != nil && op.Ready.Optional && ctx.Err() == nil:
			return nil
		case fault.Explained(err):
			return err
		default:
			return fault.Newf("%s failed when it was done again: %v", index.Describe(op), err)
		}
	})
}

// reset takes the sandbox back to its seeded data or, if it has none, provisions it anew. Nothing else may be running in it.
func (d *seeding) reset(ctx context.Context, log *output) error {
	s := d.session
	if d.seeder.HasSeed() {
		err := d.replace(ctx, seed.HoldsData(s.Plan), d.seeder.Restore, s.Plan.Seed().Skipped, log)
		if !errors.Is(err, seed.ErrLost) {
			return err
		}
		s.Events.Warnf("%v, so the sandbox is provisioned anew", err)
	}
	withSteps := d.seeder.EmptiesFolders()
	var makers []string
	if planned := s.Plan.Seed(); planned != nil {
		makers = planned.Skipped
	}
	// A step that needs no service has only the workspace to fill, unless it runs in a fresh container of one.
	everything := func(op plan.Operation) bool {
		return op.Step == nil || op.Step.OneOff != nil && op.Step.OneOff.Service != "" || withSteps || slices.Contains(makers, op.ID)
	}
	return d.replace(ctx, everything, d.seeder.Empty, nil, log)
}

// replace changes the data under the operations that have it, and redoes them with all that depends on them.
func (d *seeding) replace(ctx context.Context, hasData func(plan.Operation) bool, change func(context.Context) error, skipped []string, log *output) error {
	p := d.session.Plan
	operations := seed.Dependants(p, hasData)
	// The containers of steps that have ended still refer to their volumes.
	ended := slices.DeleteFunc(slices.Clone(p.Of(plan.KindStep)), func(op plan.Operation) bool { return op.Stage == plan.Provision || !hasData(op) })
	if err := d.clear(ctx, slices.Concat(operations, ended)); err != nil {
		return err
	}
	if err := change(ctx); err != nil {
		return err
	}
	if skipped == nil { // A run that found its data may never have built what seeds it.
		operations = slices.Concat(slices.DeleteFunc(slices.Clone(p.Of(plan.KindBuild)), func(op plan.Operation) bool {
			return p.Seed() == nil || !slices.Contains(p.Seed().Skipped, op.ID)
		}), operations)
	}
	return d.redo(ctx, operations, skipped, log)
}

// resetFor starts an attempt of a step that asks for it from the seeded data. That is not needed while no validate step has run.
func (o *operator) resetFor(ctx context.Context, op plan.Operation, log *output) error {
	if op.Stage != plan.Validate {
		return nil
	}
	if used := o.dataUsed.Swap(true); !used || !op.Step.Reset {
		return nil
	}
	supervisor := o.session.Stack.Supervisor
	// A service that died under the last step must not be hidden by its successor.
	if deaths := supervisor.EndValidation(ctx); len(deaths) > 0 {
		return deaths[0]
	}
	defer supervisor.BeginValidation(ctx)
	o.session.Events.Emit(event.Progress{ID: op.ID, Text: "resetting the data"})
	err := o.seeding.reset(ctx, log)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Reset takes a kept sandbox back to its seeded data or, if it has none, provisions it anew. The caller must own it,
// and have taken in its services.
func Reset(ctx context.Context, s *session.Session, hooks Hooks) error {
	if s.Files.Local() == nil {
		return fault.Newf("sandbox %s has lost its workspace", s.ID).Fixf("Remove it with `cuebox down %s`.", s.ID)
	}
	if err := s.ApplyPolicies(ctx); err != nil {
		return err
	}
	if _, err := s.Env.ReadSecrets(s.Plan.Plan); err != nil {
		return err
	}
	ctx, cancel := fault.WithTimeout(ctx, s.Plan.Timeout, "constraints.timeout")
	defer cancel()
	round := NewRound(s, quietReport(s.Events, nil), Options{Hooks: hooks})
	log := newOutput(s, index.FindSeed)
	defer log.close()
	if err := round.operator.seeding.reset(ctx, log); err != nil {
		_ = s.Handle.Move(context.WithoutCancel(ctx), state.Failed) // the error below says more
		round.report.broke(fault.From(err).With("last output", log.tail.String()))
		failure := round.report.failures()[0]
		for _, evidence := range failure.Evidence { // no report will show it
			failure.Message += "\n    " + evidence.Title + ":\n      " + strings.ReplaceAll(evidence.Text, "\n", "\n      ")
		}
		return errors.Join(context.Cause(ctx), &fault.Error{Failure: failure})
	}
	return cmp.Or(s.Handle.Move(ctx, state.Provisioning), s.Handle.Move(ctx, state.Ready))
}
