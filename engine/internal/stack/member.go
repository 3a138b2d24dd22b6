package stack

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/runners"
)

// member is a started container of a service, or a host process.
type member struct {
	// key is the container's name or the process's; name is what the user calls it.
	key, name string
	started   time.Time

	definition runners.Container
	process    runners.Process
	port       int
	output     string

	// ended is closed when the member has exited and nothing will restart it.
	ended chan struct{}

	mu    sync.Mutex
	state runners.State
	// tested is the container as it was when validation began.
	tested runners.State
	exit   int
	// lost is why the exit status could not be learnt.
	lost error
	role role
	// oomKills counts those that have been reported already.
	oomKills int
}

// role decides what a member's exit means.
type role int

const (
	// starting: whoever waits for the member to be ready reports its exit.
	starting role = iota
	// server passed a probe or a health check, and must keep running.
	server
	// unchecked may be a job that nobody declared, so it may exit with 0.
	unchecked
	// excused may do as it likes: it is done, optional, or being removed.
	excused
)

func (m *member) isProcess() bool { return m.output != "" }

func (m *member) String() string {
	if m.isProcess() {
		return "process " + m.name
	}
	return "service " + m.name
}

func (m *member) hasEnded() bool {
	select {
	case <-m.ended:
		return true
	default:
		return false
	}
}

func (m *member) snapshot() runners.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *member) observe(state runners.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !state.StartedAt.Before(m.state.StartedAt) { // answers may overtake each other
		m.state = state
	}
}

func (m *member) restarts() bool { return willRestart(m.definition, 1, 0) }

// endLife records an exit that a restart follows, and reports whether it is one
// that breaks a validation. A missed exit is taken to be like the one before.
func (m *member) endLife(life runners.State, exit int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if exit != missedExit {
		m.exit = exit
	}
	return !life.StartedAt.Before(m.tested.StartedAt) && m.role.brokenBy(m.exit, nil)
}

func (m *member) lastExit() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.exit
}

// end records the member's last exit, and reports whether it breaks the stack.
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

func (m *member) excuse() { m.settle(excused) }

func (m *member) currentRole() role {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.role
}

func (r role) brokenBy(exit int, lost error) bool {
	return r == server || r == unchecked && (exit != 0 || lost != nil)
}

// death describes the last exit of a member that has ended.
func (s *Stack) death(ctx context.Context, m *member, when string) *fault.Error {
	if m.lost != nil {
		return fault.Newf("lost sight of %s: %v", m, m.lost)
	}
	return s.exited(ctx, m, m.exit, when)
}

func (s *Stack) exited(ctx context.Context, m *member, exit int, when string) *fault.Error {
	how := fmt.Sprintf("exited with status %d", exit)
	if m.snapshot().OOMKilled {
		how = "was killed for lack of memory (OOM)"
	} else if exit == missedExit {
		how = "died"
	}
	return s.withLog(ctx, m, fault.Newf("%s %s %s", m, how, when))
}
