package stack

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/runners"
)

// BeginValidation makes every death a fault from now on, whatever the restart policy.
func (s *Stack) BeginValidation(ctx context.Context) {
	var notes sync.WaitGroup
	for _, m := range s.all() {
		notes.Go(func() {
			state := s.catchUp(ctx, m)
			for began := time.Now(); state.Restarting && time.Since(began) < enginePatience && sleep(ctx, backoff(began)) == nil; {
				state = s.catchUp(ctx, m)
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			m.tested = state
		})
	}
	notes.Wait()
	s.setStrict(true)
}

// EndValidation looks at every member, and returns what went wrong with those that
// were ready. A watcher may not have heard yet of a death in the last moments, and
// never hears of a child that was killed for memory.
func (s *Stack) EndValidation(ctx context.Context) []*fault.Error {
	defer s.setStrict(false)
	members := s.all()
	found := make([]*fault.Error, len(members))
	var audits sync.WaitGroup
	for i, m := range members {
		if role := m.currentRole(); role == server || role == unchecked {
			audits.Go(func() { found[i] = s.audit(ctx, m) })
		}
	}
	audits.Wait()
	var faults []*fault.Error
	for _, failure := range found {
		if failure != nil {
			faults = append(faults, failure)
		}
	}
	return faults
}

func (s *Stack) setStrict(strict bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strict = strict
}

func (s *Stack) isStrict() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.strict
}

func (s *Stack) phase() string {
	if s.isStrict() {
		return "during validate"
	}
	return "after it was started"
}

func (s *Stack) audit(ctx context.Context, m *member) *fault.Error {
	// What nothing has probed gets a moment to fail, so that a quick test cannot outrun it.
	if m.currentRole() == unchecked {
		awaitEnd(ctx, m, time.Until(m.started.Add(100*time.Millisecond)))
	}
	if !m.isProcess() && !m.hasEnded() {
		if failure := s.auditContainer(ctx, m); failure != nil {
			return failure
		}
	}
	if m.hasEnded() && m.currentRole().brokenBy(m.exit, m.lost) {
		return s.death(ctx, m, s.phase())
	}
	return nil
}

func (s *Stack) auditContainer(ctx context.Context, m *member) *fault.Error {
	m.mu.Lock()
	tested := m.tested
	m.mu.Unlock()
	if tested.ID == "" { // nothing was validated
		tested = s.catchUp(ctx, m)
	}
	if s.isOnHost(ctx, tested) {
		return s.auditMemory(ctx, m, s.oomKillsOnHost(ctx, tested))
	}
	state, err := s.fate(ctx, m, tested)
	if err != nil {
		return fault.Newf("lost sight of %s: %v", m, err)
	}
	exit := state.ExitCode
	switch {
	case isAlive(state, tested) && m.definition.Limits.Memory > 0:
		return s.auditMemory(ctx, m, s.oomKillsInside(ctx, m))
	case isAlive(state, tested):
		return nil
	case state.Running:
		exit = m.lastExit()
	}
	if m.currentRole().brokenBy(exit, nil) {
		return s.exited(ctx, m, exit, s.phase())
	}
	return nil
}

// fate asks the engine about a life whose process is not on the host: it is
// gone, which the engine takes a while to notice, or it is out of sight.
func (s *Stack) fate(ctx context.Context, m *member, life runners.State) (runners.State, error) {
	s.mu.Lock()
	gone := s.seesProcesses
	s.mu.Unlock()
	if !gone && m.currentRole() == unchecked {
		awaitEnd(ctx, m, time.Until(m.started.Add(time.Second)))
	}
	for began := time.Now(); ; {
		state, err := s.inspect(ctx, m)
		if err != nil || !gone || !isAlive(state, life) || time.Since(began) > enginePatience {
			return state, err
		}
		awaitEnd(ctx, m, backoff(began))
	}
}

func isAlive(now, life runners.State) bool {
	return now.Running && !now.Restarting && now.StartedAt.Equal(life.StartedAt)
}

func awaitEnd(ctx context.Context, m *member, patience time.Duration) {
	select {
	case <-m.ended:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

func (s *Stack) auditMemory(ctx context.Context, m *member, kills int) *fault.Error {
	if kills <= m.oomKills {
		return nil
	}
	m.oomKills = kills
	return s.withLog(ctx, m, fault.Newf("a process of %s was killed for lack of memory (OOM)", m)).
		Fixf("Raise its memory limit, or find what made it grow.")
}

// oomKillsOnHost reads the counter of the container's own cgroup, of either version.
func (s *Stack) oomKillsOnHost(ctx context.Context, state runners.State) int {
	groups, _ := s.Host.ReadFile(ctx, fmt.Sprintf("/proc/%d/cgroup", state.PID))
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || !strings.Contains(fields[2], state.ID) {
			continue
		}
		file := "/sys/fs/cgroup" + fields[2] + "/memory.events"
		if fields[1] == "memory" {
			file = "/sys/fs/cgroup/memory" + fields[2] + "/memory.oom_control"
		} else if fields[1] != "" {
			continue
		}
		if counters, err := s.Host.ReadFile(ctx, file); err == nil {
			return parseOOMKills(string(counters))
		}
	}
	return 0
}

func (s *Stack) oomKillsInside(ctx context.Context, m *member) int {
	if !s.Engine.Info().Enforces.Memory {
		return 0 // the cgroup that it sees is not its own
	}
	var counters bytes.Buffer
	// One of the two files is missing, so the status says nothing.
	_, _ = s.Engine.Exec(ctx, m.key, runners.Exec{
		Args:    []string{"cat", "/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"},
		Streams: runners.Streams{Stdout: &counters},
	})
	return parseOOMKills(counters.String())
}

func parseOOMKills(counters string) int {
	for line := range strings.Lines(counters) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
			kills, _ := strconv.Atoi(count)
			return kills
		}
	}
	return 0
}
