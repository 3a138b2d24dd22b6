package engine

import (
	"context"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
)

// Options tunes a run, or a command on a sandbox.
type Options struct {
	// Events, if set, hears all that happens.
	Events event.Sink
	// Jobs is how many steps may run at a time; zero means [DefaultJobs].
	Jobs int
	// Labels are noted on the sandbox's record.
	Labels map[string]string
	// Apply takes the sandbox's changes into the checkout if the run passes.
	Apply bool
}

// DefaultJobs does not follow the number of processors, since end-to-end steps mostly wait.
const DefaultJobs = 8

// Run provisions a sandbox, validates it, and tears it down or keeps it as the plan says.
//
// When ctx ends the run is cancelled, and Run still tears down before it returns.
// How the run went is in the result; an error, such as a secret that is not set,
// is a [spec.Problems] and means that nothing was begun.
func (e *Engine) Run(ctx context.Context, p *plan.Plan, options Options) (event.Result, error) {
	return e.newSandbox(state.NewID(), p, options).run(ctx, func(r *round) bool {
		if r.verdict() == event.Cancelled {
			return p.Cleanup == "never" && !r.current().ReadyAt.IsZero()
		}
		return p.Cleanup == "never" || p.Cleanup == "on_success" && r.verdict() != event.Passed
	})
}

// Up is [Engine.Run] for a plan made with ProvisionOnly: it keeps the sandbox if it became ready, and only then.
func (e *Engine) Up(ctx context.Context, p *plan.Plan, options Options) (event.Result, error) {
	return e.newSandbox(state.NewID(), p, options).run(ctx, passed)
}

func (s *sandbox) run(ctx context.Context, keep func(*round) bool) (event.Result, error) {
	if err := s.readSecrets(); err != nil {
		return event.Result{}, err
	}
	r := s.newRound(s.plan.Operations)
	r.begin(s.plan.Warnings)
	if err := s.establish(ctx); err != nil {
		r.abandon(ctx, err)
	} else {
		r.provisionAndValidate(ctx)
	}
	if s.owner != nil {
		r.tearDown(ctx, keep(r))
	}
	s.close()
	return r.finish(), nil
}

// provisionAndValidate runs the round's first two stages, within the plan's time limit.
func (r *round) provisionAndValidate(ctx context.Context) {
	limited, cancel := context.WithTimeoutCause(ctx, r.plan.Timeout, &timeoutError{r.plan.Timeout, "constraints.timeout"})
	defer cancel()
	work, abort := context.WithCancelCause(limited)
	defer abort(nil)
	stopListening := r.listen(abort)
	defer stopListening()

	if r.has(plan.Provision) || r.current().State != state.Ready {
		if !r.enter(work, state.Provisioning) || !r.walk(work, abort, plan.Provision) || !r.enter(work, state.Ready) {
			return
		}
	}
	if !r.has(plan.Validate) {
		r.audit(ctx)
		return
	}
	if !r.enter(work, state.Active) {
		return
	}
	r.stack.BeginValidation(work)
	r.walk(work, abort, plan.Validate)
	r.audit(ctx)
	r.enter(ctx, state.Ready)
}

func (r *round) enter(ctx context.Context, to state.State) bool {
	r.noteAddresses()
	err := r.move(ctx, to)
	if err != nil {
		r.abandon(ctx, err)
	}
	return err == nil
}

// listen ends the round at the first death of a service or process.
func (r *round) listen(abort context.CancelCauseFunc) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case failure := <-r.broke:
				r.fail(event.Error, failure.Failure)
				abort(errAborted)
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		for len(r.broke) > 0 {
			r.fail(event.Error, (<-r.broke).Failure)
		}
	}
}

// audit makes sure that the stack held up to the last moment of the steps that vouch for it.
func (r *round) audit(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	faults := r.stack.EndValidation(bounded)
	if ctx.Err() != nil {
		r.abandon(ctx, context.Cause(ctx))
		return
	}
	for _, failure := range faults {
		r.fail(event.Error, failure.Failure)
	}
}
