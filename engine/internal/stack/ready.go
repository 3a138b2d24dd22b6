package stack

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

const defaultReadyTimeout = 3 * time.Minute

// Check is a wait for readiness, with what it needs from the sandbox.
type Check struct {
	plan.Ready
	Name string
	// Run runs the probe's command, if it has one, and returns its status and output.
	Run func(context.Context) (int, string, error)
	// Waiting is told what is being waited for.
	Waiting func(string)
}

var (
	errEnded    = errors.New("ended before it was ready")
	errTimedOut = errors.New("not ready in time")
)

// AwaitReady returns once everything that check names is ready, or says why it never will be.
func (s *Stack) AwaitReady(ctx context.Context, check Check) error {
	keys := check.Containers
	if check.Process != "" {
		keys = []string{processKey(check.Process)}
	}
	if len(keys) == 0 {
		return (&wait{Stack: s, Check: check}).run(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, key := range keys {
		w := &wait{Stack: s, Check: check, member: s.member(key)}
		if w.member == nil {
			return errors.Join(fmt.Errorf("%s was never started", check.Name), group.Wait())
		}
		if i > 0 && check.Probe != nil && check.Probe.Log == "" {
			w.Probe = nil // it addresses the first replica
		}
		group.Go(func() error { return w.run(ctx) })
	}
	err := group.Wait()
	if err != nil && check.Optional {
		for _, key := range keys {
			s.member(key).excuse()
		}
	}
	return err
}

// wait is one member's way to readiness. A check of a localhost address has no member.
type wait struct {
	*Stack
	Check
	member *member

	// last is how the latest probe went.
	last string
}

func (w *wait) run(ctx context.Context) error {
	health, err := w.healthCheck(ctx)
	if err != nil {
		return err
	}
	timeout, limit := w.Timeout, "provision.ready."+w.Name+".timeout"
	if timeout == 0 {
		timeout = max(defaultReadyTimeout, health.patience())
	}
	waiting, cancel := context.WithTimeoutCause(ctx, timeout, errTimedOut)
	defer cancel()

	role, err := w.await(waiting, health)
	if err == nil && w.member != nil {
		w.catchUp(ctx, w.member) // a restart brings new ports
	}
	switch _, refused := errors.AsType[spec.Problems](err); {
	case err == nil && (w.member == nil || w.member.settle(role)):
		if role == unchecked && w.Probe != nil {
			w.watchers.Go(func() { w.promote(w.watching, w.member) })
		}
		return nil
	case refused:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case w.member != nil && w.member.hasEnded() && w.Job:
		return w.death(ctx, w.member, "and so did not complete")
	case w.member != nil && w.member.hasEnded():
		return w.death(ctx, w.member, "before it was ready")
	case waiting.Err() != nil:
		return w.notReady(ctx, fault.Newf("%s was not ready within %s (%s)", w.subject(), timeout, limit))
	}
	return w.notReady(ctx, fault.From(err))
}

// await returns the role that the member has earned.
func (w *wait) await(ctx context.Context, health *healthCheck) (role, error) {
	if w.Job {
		w.Waiting("waiting for it to exit")
		return excused, w.awaitSuccess(ctx)
	}
	if health == nil && w.Probe == nil {
		return unchecked, nil
	}
	// A job may print the line that a log probe waits for as its last act.
	if w.Probe != nil && w.Probe.Log != "" && health == nil {
		return unchecked, w.awaitProbe(ctx)
	}
	ctx, cancel := w.whileAlive(ctx)
	defer cancel()
	if health != nil {
		w.Waiting("waiting for its health check")
		if err := w.awaitHealthy(ctx, health); err != nil {
			return server, err
		}
	}
	if w.Probe != nil {
		return server, w.awaitProbe(ctx)
	}
	return server, nil
}

// promote takes a member that outlives the line of its log probe for a server.
func (s *Stack) promote(ctx context.Context, m *member) {
	if sleep(ctx, 500*time.Millisecond) != nil {
		return
	}
	if !m.isProcess() && !s.isOnHost(ctx, m.snapshot()) {
		if state, err := s.fate(ctx, m, m.snapshot()); err != nil || !state.Running {
			return
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.role == unchecked && !m.hasEnded() {
		m.role = server
	}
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
		return "check " + w.Name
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
	if restarts := w.member.snapshot().Restarts; restarts > 0 {
		failure.Message += fmt.Sprintf("; restarts so far: %d", restarts)
	}
	return w.withLog(ctx, w.member, failure)
}

// backoff paces attempts so that the time lost to waiting stays a small share of the time spent.
func backoff(since time.Time) time.Duration {
	return min(5*time.Millisecond+time.Since(since)/20, 500*time.Millisecond)
}
