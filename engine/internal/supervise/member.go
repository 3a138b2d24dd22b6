package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/timeline"
	"github.com/cuebox/cuebox/runners"
)

// restartPatience is how long a runner may take to restart a container.
const restartPatience = 10 * time.Second

// role decides what a member's exit means.
type role int

const (
	// starting: whoever waits for the member to be ready reports its exit.
	starting role = iota
	// server passed a probe or a health check, and must keep running.
	server
	// unchecked may be a job that nobody declared, so it may exit with 0.
	unchecked
	// controlled is in validate.controls, so the tests may stop and start it.
	controlled
	// excused may exit in any way: it is done, optional, or being removed.
	excused
)

func (r role) brokenBy(exit int, lost error) bool {
	return r == server || r == unchecked && (exit != 0 || lost != nil)
}

// member is one started container or process, as the supervisor knows it.
type member struct {
	service Service
	mask    *mask.Masker
	started time.Time
	// ended is closed when the service has exited and nothing will restart it. After that, exit and lost do not change.
	ended chan struct{}

	mu     sync.Mutex
	role   role
	status runners.Status
	// tested is the status when validation began.
	tested runners.Status
	exit   int
	// lost is why the exit status could not be learnt.
	lost error
	// oomKills counts those that have been reported already.
	oomKills int
	// readyRole is the role that it had before the tests got control, and disturbed is set if the tests have stopped or paused it.
	readyRole role
	disturbed bool
	// restartedAt is when it first started again after a failed start, before validation.
	restartedAt time.Time
}

func (m *member) String() string {
	if strings.HasPrefix(m.service.Key, processPrefix) {
		return "process " + m.service.Name
	}
	return "service " + m.service.Name
}

func (m *member) hasEnded() bool {
	select {
	case <-m.ended:
		return true
	default:
		return false
	}
}

func (m *member) awaitEnd(ctx context.Context, patience time.Duration) {
	select {
	case <-m.ended:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

func (m *member) lastStatus() runners.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *member) lastExit() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.exit
}

func (m *member) currentRole() role {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.role
}

func (m *member) refresh(ctx context.Context) (runners.Status, error) {
	status, err := m.service.Instance.Status(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && !status.StartedAt.Before(m.status.StartedAt) { // answers may overtake each other
		m.status = status
		if status.Restarts > 0 && status.Running && !status.Restarting && m.restartedAt.IsZero() && m.tested.StartedAt.IsZero() {
			m.restartedAt = status.StartedAt
		}
	}
	return status, err
}

// catchUp returns the present status. It asks only if there may have been a restart.
func (m *member) catchUp(ctx context.Context) runners.Status {
	if willRestart(m.service.Container, 1, 0) && !m.hasEnded() {
		_, _ = m.refresh(ctx) // the watcher reports a runner that is lost
	}
	return m.lastStatus()
}

// settledStatus is refresh for a runner that reports deaths late. There it first waits until an unchecked member is a second old.
func (m *member) settledStatus(ctx context.Context) (runners.Status, error) {
	status, err := m.refresh(ctx)
	if patience := time.Until(m.started.Add(time.Second)); err == nil && status.Lags && patience > 0 && m.currentRole() == unchecked {
		m.awaitEnd(ctx, patience)
		return m.refresh(ctx)
	}
	return status, err
}

func willRestart(container runners.Container, exit, restarts int) bool {
	if container.Restart == "on-failure" {
		return exit != 0 && (container.MaxRestarts == 0 || restarts < container.MaxRestarts)
	}
	return container.Restart != "" && container.Restart != "no"
}

// awaitRestart reports whether another run began after this one. None
// does, whatever the policy, for a container that somebody stopped.
func (m *member) awaitRestart(ctx context.Context, run runners.Status) bool {
	for idleSince := time.Now(); time.Since(idleSince) < restartPatience && m.currentRole() != excused && m.currentRole() != controlled; {
		status, err := m.refresh(ctx)
		switch {
		case err != nil:
			return false
		case status.Restarting:
			idleSince = time.Now()
		case !status.StartedAt.Equal(run.StartedAt):
			return true
		}
		if sleep(ctx, 50*time.Millisecond) != nil {
			return false
		}
	}
	return false
}

// endRun records an exit that a restart follows, and reports whether it is one
// that breaks a validation. A missed exit is taken to be like the one before.
func (m *member) endRun(run runners.Status, exit int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if exit != runners.MissedExit {
		m.exit = exit
	}
	return !run.StartedAt.Before(m.tested.StartedAt) && m.role.brokenBy(m.exit, nil)
}

// end records the last exit, and reports whether it breaks the sandbox.
func (m *member) end(exit int, lost error) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.exit, m.lost = exit, lost
	close(m.ended)
	return m.role.brokenBy(exit, lost)
}

// settle gives a member that is ready its role, and reports whether an exit so far is in keeping with it.
func (m *member) settle(r role) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.hasEnded() && r.brokenBy(m.exit, m.lost) {
		return false
	}
	m.role = r
	return true
}

// promote comes after a log probe has passed. A member that exits within half a second counts as a finished job. Any other must keep running.
func (m *member) promote(ctx context.Context) {
	if sleep(ctx, 500*time.Millisecond) != nil {
		return
	}
	if status, err := m.settledStatus(ctx); err != nil || !status.Running {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.role == unchecked && !m.hasEnded() {
		m.role = server
	}
}

func (m *member) isUnhealthy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.oomKills > 0 || m.disturbed || m.hasEnded() && m.role != excused && (m.role == server || m.exit != 0 || m.lost != nil)
}

// death describes the last exit of a member that has ended.
func (m *member) death(ctx context.Context, when string) *fault.Error {
	if m.lost != nil {
		return m.lostSight(m.lost)
	}
	return m.exited(ctx, m.exit, when)
}

func (m *member) lostSight(err error) *fault.Error {
	if errors.Is(err, runners.ErrNotFound) {
		return m.suggestControls(fault.Newf("lost track of %s, whose container was removed: %v", m, err).Blame(event.CauseProject))
	}
	failure := fault.From(err)
	failure.Message = fmt.Sprintf("lost track of %s: %s", m, failure.Message)
	return failure.Blame(event.CauseInfrastructure)
}

func (m *member) exited(ctx context.Context, exit int, when string) *fault.Error {
	how := fmt.Sprintf("exited with status %d", exit)
	if m.lastStatus().OOMKilled {
		how = "was killed for lack of memory (OOM)"
	} else if exit == runners.MissedExit {
		how = "died"
	}
	failure := fault.Newf("%s %s %s", m, how, when).Blame(event.CauseProject)
	if when == duringValidate && !m.lastStatus().OOMKilled {
		failure = m.suggestControls(failure)
	}
	return m.withLog(ctx, failure)
}

func (m *member) suggestControls(failure *fault.Error) *fault.Error {
	if strings.HasPrefix(m.service.Key, processPrefix) {
		return failure
	}
	return failure.Fixf("If the tests stop or restart it on purpose, list it in validate.controls.")
}

func (m *member) failedStart(ctx context.Context, output timeline.Copy) string {
	m.catchUp(ctx)
	m.mu.Lock()
	restartedAt := m.restartedAt
	m.mu.Unlock()
	if restartedAt.IsZero() {
		return ""
	}
	var earlier cutTail
	at := func(printed time.Time) { earlier.past = !printed.Before(restartedAt) }
	_ = output(ctx, &earlier, false, at) // the count of restarts stands without them
	return earlier.tail.String()
}

// cutTail is a tail that takes nothing once past is set.
type cutTail struct {
	tail fault.Tail
	past bool
}

func (t *cutTail) Write(p []byte) (int, error) {
	if t.past {
		return len(p), nil
	}
	return t.tail.Write(p)
}

// withLog adds the end of the member's output to a failure.
func (m *member) withLog(ctx context.Context, failure *fault.Error) *fault.Error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var tail fault.Tail
	_ = m.copyOutput(ctx, &tail, false) // the failure stands without it
	return failure.With("last output of "+m.service.Name, tail.String())
}

func (m *member) copyOutput(ctx context.Context, w io.Writer, follow bool) error {
	stdout, stderr := m.mask.Writer(w), m.mask.Writer(w)
	defer stderr.Close()
	defer stdout.Close()
	return m.service.Instance.Logs(ctx, follow, stdout, stderr)
}
