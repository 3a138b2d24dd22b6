package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gotest.tools/v3/assert"
)

// watchSession is a running `cuebox watch --json`, whose verdicts a test takes one by one.
type watchSession struct {
	*process
	f *fixture
	// taken is how many bytes of its standard output have been read.
	taken int
}

// watchRound is the one run in a line of its output.
type watchRound struct {
	Verdict    string
	SandboxID  string `json:"sandbox_id"`
	Logs       string
	Failures   []struct{ Message string }
	Operations []struct{ ID, Cause string }
}

func (f *fixture) watch(args ...string) *watchSession {
	f.t.Helper()
	if f.engine != noEngine {
		args = append(args, "--runner", f.engine.Kind)
	}
	return &watchSession{process: f.start(append([]string{"watch", "--json"}, args...)...), f: f}
}

// save puts a file, with any new folders above it, in place by one move, so that however slow the machine is, that is one change.
func (f *fixture) save(name, content string) {
	f.t.Helper()
	moved := name
	for dir := filepath.Dir(name); len(glob(f.abs(dir))) == 0; dir = filepath.Dir(dir) {
		moved = dir
	}
	f.write(f.path("saving")+strings.TrimPrefix(name, moved), content)
	assert.NilError(f.t, os.Rename(f.path("saving"), f.abs(moved)))
}

// revise saves a file with one piece of its text replaced.
func (f *fixture) revise(name, old, with string) {
	f.t.Helper()
	assert.Assert(f.t, strings.Contains(f.read(name), old), "%s lacks %q", name, old)
	f.save(name, strings.Replace(f.read(name), old, with, 1))
}

func (s *watchSession) decode(document string) watchRound {
	s.t.Helper()
	var decoded struct{ Runs []watchRound }
	assert.NilError(s.t, json.Unmarshal([]byte(document), &decoded), document)
	assert.Equal(s.t, len(decoded.Runs), 1)
	return decoded.Runs[0]
}

// poll returns the next verdict, if there is one yet.
func (s *watchSession) poll() (watchRound, bool) {
	s.t.Helper()
	line, _, whole := strings.Cut(s.stdout()[s.taken:], "\n")
	if !whole {
		return watchRound{}, false
	}
	s.taken += len(line) + 1
	return s.decode(line), true
}

func (s *watchSession) next() (round watchRound) {
	s.t.Helper()
	var ok bool
	_ = retry(func() error {
		ended := s.ended()
		if round, ok = s.poll(); !ok && !ended {
			return errors.New("not yet")
		}
		return nil
	})
	assert.Assert(s.t, ok, "no further verdict:\n%s", s.stderr())
	return round
}

// gives checks the next verdict.
func (s *watchSession) gives(verdict string) watchRound {
	s.t.Helper()
	round := s.next()
	assert.Equal(s.t, round.Verdict, verdict, s.stderr())
	return round
}

// redoes checks the next verdict, and that its round had just these operations, waits for readiness aside.
func (s *watchSession) redoes(verdict, operations string) watchRound {
	s.t.Helper()
	round := s.gives(verdict)
	var ids []string
	for _, op := range round.Operations {
		if !strings.HasPrefix(op.ID, "ready:") {
			ids = append(ids, strings.TrimPrefix(op.ID, "step:"))
		}
	}
	assert.Equal(s.t, strings.Join(ids, " "), operations, s.stderr())
	return round
}

// stop interrupts the session, which must leave nothing.
func (s *watchSession) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.exits(128 + int(syscall.SIGTERM))
}

// printed returns what a step printed when it last ran.
func (r watchRound) printed(step string) string {
	text, _ := os.ReadFile(filepath.Join(r.Logs, "steps", step+".log"))
	return strings.Join(strings.Fields(string(text)), " ")
}
