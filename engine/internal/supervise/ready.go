package supervise

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

const defaultReadyTimeout = 3 * time.Minute

// Check is a wait for readiness, with what it needs from the sandbox.
type Check struct {
	Name string
	// Ready has its symbols expanded.
	Ready  plan.Ready
	Images runners.ImageSource
	// Dial connects to a probe's endpoint.
	Dial func(context.Context, plan.Endpoint) (net.Conn, error)
	// Run runs the probe's command, if it has one, and returns its status and output.
	Run func(context.Context) (int, string, error)
	// Waiting is told what is being waited for.
	Waiting func(string)
	// Warn is told what is amiss with something that counts as ready.
	Warn func(string)
}

var (
	errEnded    = errors.New("ended before it was ready")
	errTimedOut = errors.New("not ready in time")
)

// AwaitReady returns once everything that check names is ready, or says why it never will be.
func (s *Supervisor) AwaitReady(ctx context.Context, check Check) error {
	ready := check.Ready
	keys := ready.Containers
	if ready.Process != "" {
		keys = []string{ProcessKey(ready.Process)}
	}
	if len(keys) == 0 {
		return (&wait{supervisor: s, check: check, ready: ready}).run(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, key := range keys {
		w := &wait{supervisor: s, check: check, ready: ready, member: s.member(key)}
		if w.member == nil {
			return errors.Join(fmt.Errorf("%s was never started", check.Name), group.Wait())
		}
		if i > 0 && ready.Probe != nil && ready.Probe.Log == "" {
			w.ready.Probe = nil // it addresses the first replica
		}
		group.Go(func() error { return w.run(ctx) })
	}
	err := group.Wait()
	if err != nil && ready.Optional {
		for _, key := range keys {
			s.Excuse(key)
		}
	}
	return err
}

// wait is one member's way to readiness. A check of a localhost address has no member.
type wait struct {
	supervisor *Supervisor
	check      Check
	// ready is the part of the check that is for this member.
	ready  plan.Ready
	member *member
	// last is how the latest probe went.
	last string
}

func (w *wait) run(ctx context.Context) error {
	health, err := w.healthCheck(ctx)
	if err != nil {
		return err
	}
	timeout, limit := w.ready.Timeout, "provision.ready."+w.check.Name+".timeout"
	if timeout == 0 {
		timeout = max(defaultReadyTimeout, health.patience())
	}
	waiting, cancel := context.WithTimeoutCause(ctx, timeout, errTimedOut)
	defer cancel()

	role, err := w.await(waiting, health)
	if err == nil && w.member != nil {
		w.member.catchUp(ctx) // a restart brings new ports
		w.awaitForwards(ctx, role)
		err = context.Cause(ctx)
	}
	switch _, refused := errors.AsType[spec.Problems](err); {
	case err == nil && (w.member == nil || w.member.settle(role)):
		if role == unchecked && w.ready.Probe != nil {
			w.supervisor.watchers.Go(func() { w.member.promote(w.supervisor.watching) })
		}
		return nil
	case refused || errors.Is(err, runners.ErrHung):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case w.member != nil && w.member.hasEnded() && w.ready.Job:
		return w.member.death(ctx, "and so did not complete")
	case w.member != nil && w.member.hasEnded():
		return w.member.death(ctx, "before it was ready")
	case waiting.Err() != nil:
		return w.notReady(ctx, fault.Newf("%s was not ready within %s (%s)", w.subject(), timeout, limit))
	}
	return w.notReady(ctx, fault.From(err))
}

// await returns the role that the member has earned.
func (w *wait) await(ctx context.Context, health *healthCheck) (role, error) {
	if w.ready.Job {
		w.check.Waiting("waiting for it to exit")
		return excused, w.awaitSuccess(ctx)
	}
	if health == nil && w.ready.Probe == nil {
		return unchecked, nil
	}
	// A job may print the line that a log probe waits for as its last act.
	if w.ready.Probe != nil && w.ready.Probe.Log != "" && health == nil {
		return unchecked, w.awaitProbe(ctx)
	}
	ctx, cancel := w.whileAlive(ctx)
	defer cancel()
	if health != nil {
		w.check.Waiting("waiting for its health check")
		if err := w.awaitHealthy(ctx, health); err != nil {
			return server, err
		}
	}
	if w.ready.Probe != nil {
		return server, w.awaitProbe(ctx)
	}
	return server, nil
}

func (w *wait) awaitSuccess(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.member.ended:
	}
	if w.member.exit != 0 || w.member.lost != nil {
		return errEnded
	}
	return nil
}

// whileAlive returns a context that ends when the member does.
func (w *wait) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if w.member != nil {
		go func() {
			select {
			case <-w.member.ended:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}

func (w *wait) subject() string {
	if w.member == nil {
		return "check " + w.check.Name
	}
	return w.member.String()
}

func (w *wait) remember(format string, args ...any) {
	w.last = fmt.Sprintf(format, args...)
}

func (w *wait) notReady(ctx context.Context, failure *fault.Error) error {
	failure = failure.With("last probe", w.last)
	if w.member == nil {
		return failure
	}
	if restarts := w.member.lastStatus().Restarts; restarts > 0 {
		failure.Message += fmt.Sprintf("; restarts so far: %d", restarts)
	}
	return w.member.withLog(ctx, failure)
}
