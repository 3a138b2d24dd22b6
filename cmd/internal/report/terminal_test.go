package report

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/engine/event"
)

func show(options TerminalOptions, events ...event.Event) string {
	var out strings.Builder
	terminal := NewTerminal(&out, options)
	for _, e := range events {
		terminal.Handle(e)
	}
	terminal.Close()
	return out.String()
}

func TestPlain(t *testing.T) {
	r := failedRun()
	r.KeptUntil, r.Artifacts = epoch().Add(4*time.Hour), "/state/logs/k3x9q2/artifacts"
	golden.Assert(t, show(TerminalOptions{}, eventsOf(r, "no newline")...), "plain.golden")
}

func TestGitHub(t *testing.T) {
	golden.Assert(t, show(TerminalOptions{GitHub: true, Live: true, GitHubWorkspace: "/src"}, eventsOf(failedRun(), "ok\n")...), "github.golden")
}

func TestRetriesProgressAndNotices(t *testing.T) {
	r := passedRun()
	r.Outcomes[0].Attempts = 2
	events := eventsOf(r, "first try")
	at := func(d time.Duration, body event.Body) event.Event {
		return event.Event{Time: epoch().Add(d), Sandbox: r.SandboxID, Body: body}
	}
	out := show(TerminalOptions{Labels: true},
		event.Event{Body: event.Notice{Text: "outside\nany run"}}, events[0], events[1], events[2],
		at(0, event.OperationStarted{ID: "step:test", Attempt: 2}),
		at(time.Second, event.Progress{ID: "step:test", Text: "too soon to say"}),
		at(6*time.Second, event.Progress{ID: "step:test", Text: "waiting"}),
		at(7*time.Second, event.Notice{Text: "careful", Warning: true}), events[3])
	assert.Equal(t, out, `note: outside
      any run
unit  local · m7p1
[unit] test ▸ started
[unit] test │ first try
[unit] test ↻ attempt 2
[unit] test … waiting
[unit] warning: careful
[unit] test ✓ 250ms  2 attempts
`)
}

func TestCausesAreShownFromTheSecondRound(t *testing.T) {
	round := eventsOf(failedRun(), "")
	for _, live := range []bool{false, true} {
		options := TerminalOptions{Causes: true, Live: live, Size: func() (int, int) { return 100, 40 }}
		assert.Assert(t, !strings.Contains(show(options, round...), "test_orders.py changed"))
		assert.Assert(t, cmp.Contains(show(options, append(round, round...)...), "test_orders.py changed"))
	}
}

func TestRunThatEndsWithoutStarting(t *testing.T) {
	r := event.Result{Profile: "e2e", Verdict: event.Error, Failures: []event.Failure{{Message: "no engine answers"}}}
	assert.Equal(t, show(TerminalOptions{}, event.Event{Body: event.RunFinished{Result: r}}),
		"e2e\n\nerror: no engine answers\n\n✗ e2e could not begin\n")
}

func TestRunNames(t *testing.T) {
	dirs := []string{"/a/shop", "/b/shop", "/a/blog"}
	assert.Equal(t, runName("e2e", "/a/shop", dirs[:1]), "e2e")
	assert.Equal(t, runName("e2e", "/a/blog", dirs), "blog/e2e")
	assert.Equal(t, runName("e2e", "/b/shop", dirs), "b/shop/e2e")
}

func TestRunsSideBySideKeepTheirLines(t *testing.T) {
	var out strings.Builder
	terminal := NewTerminal(&out, TerminalOptions{Labels: true})
	var runs sync.WaitGroup
	for i := range 8 {
		runs.Go(func() {
			r := passedRun()
			r.Profile, r.SandboxID = fmt.Sprint("p", i), fmt.Sprint(i)
			for _, e := range eventsOf(r, strings.Repeat(r.Profile+"\n", 50)) {
				terminal.Handle(e)
			}
		})
	}
	runs.Wait()
	for i := range 8 {
		assert.Equal(t, strings.Count(out.String(), fmt.Sprintf("[p%d] test │ p%d\n", i, i)), 50)
	}
}

func TestOutputCannotPassForCuebox(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := hostile + anyOutput().Draw(t, "output")
		_, rest, _ := strings.Cut(show(TerminalOptions{}, eventsOf(passedRun(), output)[:3]...), "▸ started\n")
		assert.Assert(t, rest != "" && !strings.ContainsAny(rest, "\x1b\r\a"))
		for line := range strings.Lines(rest) {
			assert.Assert(t, strings.HasPrefix(line, "test │ "), line)
		}
	})
}

func TestNothingForgesAWorkflowCommand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := hostile + anyOutput().Draw(t, "output")
		events := append(eventsOf(hostileRun(), output), event.Event{Body: event.Notice{Text: output}})
		out := show(TerminalOptions{GitHub: true}, events...)
		assert.Assert(t, !strings.Contains(out, "##[") && !strings.ContainsAny(out, "\x1b\r"))
		var commands []string
		for line := range strings.Lines(out) {
			if strings.HasPrefix(strings.TrimSpace(line), "::") {
				commands = append(commands, regexp.MustCompile(`[a-z]+`).FindString(line))
			}
		}
		assert.DeepEqual(t, commands, []string{"group", "endgroup", "error"})
	})
}

func TestEndlessLineIsBounded(t *testing.T) {
	events := eventsOf(passedRun(), strings.Repeat("x", 20*maxLine+1))
	out := show(TerminalOptions{}, events...)
	assert.Equal(t, strings.Count(out, "test │ x"), 21)

	synctest.Test(t, func(t *testing.T) {
		terminal := NewTerminal(io.Discard, TerminalOptions{Live: true, Size: func() (int, int) { return 80, 24 }})
		defer terminal.Close()
		for _, e := range events[:3] {
			terminal.Handle(e)
		}
		op := terminal.runs[0].operations[0]
		assert.Equal(t, len(strings.Join(op.lastLines(100), "")), maxTail*maxLine+1)
	})
}

// window is as much of a terminal as the live view needs. It fails a test on any other sequence,
// and if the cursor tries to reach what has scrolled away.
type window struct {
	t             *testing.T
	columns, rows int

	mu          sync.Mutex
	lines       []string
	row, writes int
	fresh       bool // whether the cursor is in the first column
}

func (w *window) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	for _, token := range regexp.MustCompile(`\x1b\[[0-9;]*.|[\r\n]|[^\x1b\r\n]+|\x1b`).FindAllString(string(p), -1) {
		for len(w.lines) <= w.row {
			w.lines = append(w.lines, "")
		}
		switch last := token[len(token)-1]; {
		case token == "\r":
			w.fresh = true
		case token == "\n" || token == "\x1b[B":
			w.row++
		case token[0] != escape && w.fresh:
			w.lines[w.row], w.fresh = token, false
		case token[0] != escape:
			w.lines[w.row] += token
		case last == 'A':
			n, _ := strconv.Atoi(token[2 : len(token)-1])
			assert.Check(w.t, n < w.rows, "the frame is higher than the window")
			w.row -= max(n, 1)
		case last == 'J':
			w.lines = w.lines[:w.row]
		case last == 'K' && w.fresh:
			w.lines[w.row] = ""
		case last == 'K':
			assert.Check(w.t, widthOf(w.lines[w.row]) < w.columns, w.lines[w.row])
		default:
			assert.Check(w.t, last == 'm', "unexpected %q", token)
		}
	}
	return len(p), nil
}

func (w *window) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimRight(strings.Join(w.lines, "\n"), "\n") + "\n"
}

// play shows events live, each at its time, and returns what the window holds at the given moments and in the end.
func (w *window) play(options TerminalOptions, events []event.Event, moments ...time.Duration) string {
	options.Live, options.Size = true, func() (int, int) { return w.columns, w.rows }
	terminal := NewTerminal(w, options)
	var pictures []string
	for _, e := range events {
		for ; len(moments) > 0 && e.Time.Sub(epoch()) > moments[0]; moments = moments[1:] {
			time.Sleep(time.Until(epoch().Add(moments[0])))
			pictures = append(pictures, w.String())
		}
		time.Sleep(time.Until(e.Time))
		terminal.Handle(e)
	}
	terminal.Close()
	return strings.Join(append(pictures, w.String()), "--------\n")
}

func TestLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &window{t: t, columns: 80, rows: 24}
		golden.Assert(t, w.play(TerminalOptions{Color: true}, eventsOf(failedRun(), apiOutput), 1250*ms, 5550*ms), "live.golden")
	})
}

func TestLiveFitsAnyWindow(t *testing.T) {
	big := failedRun()
	for i := range 100 {
		big.Outcomes = append(big.Outcomes, outcome("provision", fmt.Sprint("ready:日本", i), 0, time.Duration(i)*45*ms))
	}
	var others []event.Event
	for i := range 5 {
		other := failedRun()
		other.SandboxID = fmt.Sprint(i)
		others = append(others, eventsOf(other, "")[0])
	}
	for _, rows := range []int{1, 2, 4, 5, 6, 7, 12, 40} {
		for _, before := range [][]event.Event{nil, others} {
			synctest.Test(t, func(t *testing.T) {
				w := &window{t: t, columns: 10 + 2*rows, rows: rows}
				out := w.play(TerminalOptions{}, append(before, eventsOf(big, strings.Repeat("wide\t", 50)+"\n"+apiOutput)...))
				assert.Equal(t, strings.Count(out, "k3x9q2\n"), 2, "the heading and the logs, and no frame left over:\n%s", out)
			})
		}
	}
}

func TestLiveRedrawsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := eventsOf(passedRun(), "")[:2]
		for i := range 1000 {
			output := event.Output{ID: "step:test", Data: fmt.Appendln(nil, "line", i)}
			events = append(events, event.Event{Time: epoch().Add(time.Duration(i) * ms), Sandbox: "m7p1", Body: output})
		}
		w := &window{t: t, columns: 80, rows: 24}
		out := w.play(TerminalOptions{Stream: true}, events)
		assert.Equal(t, strings.Count(out, "test │ line"), 1000)
		assert.Equal(t, w.writes, 10)
	})
}

func BenchmarkOutput(b *testing.B) {
	for name, live := range map[string]bool{"plain": false, "live": true} {
		b.Run(name, func(b *testing.B) {
			chunk := strings.Repeat("2026-01-02T15:04:05Z INFO request handled path=/orders/17 status=200\n", 400)
			events := eventsOf(passedRun(), chunk)
			terminal := NewTerminal(io.Discard, TerminalOptions{Live: live, Size: func() (int, int) { return 80, 24 }})
			defer terminal.Close()
			terminal.Handle(events[0])
			terminal.Handle(events[1])
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				terminal.Handle(events[2])
			}
		})
	}
}

func summaryOf(r event.Result) string {
	return show(TerminalOptions{}, event.Event{Body: event.RunFinished{Result: r}})
}

func TestSandboxThatWasOnlyBroughtUpIsReady(t *testing.T) {
	r := passedRun()
	r.KeptUntil = epoch().Add(time.Hour)
	assert.Check(t, cmp.Contains(summaryOf(r), "unit passed in 250ms"))

	remove := outcome("teardown", "remove:", 0, 0)
	remove.Status, remove.Started = event.StatusSkipped, time.Time{}
	r.Outcomes = []event.Outcome{outcome("provision", "process:web", 0, 250*ms), remove}
	assert.Equal(t, summaryOf(r), `unit  local · m7p1
  provision  250ms

  kept       until Sat 1 Jan 01:00 UTC
  get in     cuebox exec m7p1 -- sh
             cuebox logs m7p1
  remove     cuebox down m7p1

✓ unit is ready after 250ms
`)
}

func TestSummarySaysEachThingOnce(t *testing.T) {
	r := passedRun()
	build := outcome("provision", "build:web", 0, 40*ms)
	build.Status, build.Reason = event.StatusFailed, "unknown instruction: COPPY"
	r.Outcomes[0].Status, r.Outcomes[0].Reason = event.StatusCancelled, "the run was cancelled"
	r.Outcomes, r.Verdict = append(r.Outcomes, build), event.Error
	assert.Check(t, cmp.Contains(summaryOf(r), "40ms  unknown instruction: COPPY\n"), "no failure tells it")
	assert.Check(t, cmp.Contains(summaryOf(r), "250ms  the run was cancelled\n"))
	r.Failures = []event.Failure{{Operation: build.ID, Message: "build web failed: " + build.Reason}}
	assert.Equal(t, strings.Count(summaryOf(r), "COPPY"), 1)
}

func TestAnArgumentIsNotTakenForAFile(t *testing.T) {
	r := passedRun()
	o := &r.Outcomes[0]
	r.Verdict, o.Status, o.File = event.Failed, event.StatusFailed, "-- COMMAND"
	r.Failures = []event.Failure{{Operation: o.ID, Message: "step test failed"}}
	out := show(TerminalOptions{GitHub: true, GitHubWorkspace: "/src"}, eventsOf(r, "")...)
	assert.Check(t, cmp.Contains(out, "::error title=unit%3A test::step test failed\n"))
	var junit strings.Builder
	assert.NilError(t, WriteJUnit(&junit, []event.Result{r}))
	assert.Check(t, !strings.Contains(out+junit.String(), "COMMAND"), out+junit.String())
}

func TestASlowRoutineOperationKeepsTheColumns(t *testing.T) {
	r := passedRun()
	r.Duration = 2 * time.Second
	r.Outcomes = append(r.Outcomes, outcome("provision", "start:worker-2", 0, r.Duration), outcome("provision", "pull:redis", 0, 20*ms))
	log, _, _ := strings.Cut(show(TerminalOptions{}, eventsOf(r, "")...), "\n\n")
	assert.Equal(t, log, "unit  local · m7p1\ntest           ▸ started\ntest           ✓ 250ms\nstart worker-2 ✓ 2.0s")
}

func TestIdleLineIsShownOnlyBetweenRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &window{t: t, columns: 80, rows: 24}
		events := append(eventsOf(passedRun(), ""), event.Event{Time: epoch().Add(time.Second), Body: event.Notice{Text: "later"}})
		pictures := strings.Split(w.play(TerminalOptions{Idle: "q quits"}, events, 150*ms, 500*ms), "--------\n")
		assert.Check(t, !strings.Contains(pictures[0], "q quits"), pictures[0])
		assert.Check(t, strings.HasSuffix(pictures[1], "1 step passed\nq quits\n"), pictures[1])
		assert.Check(t, strings.HasSuffix(pictures[2], "1 step passed\nnote: later\n"), pictures[2])
	})
}
