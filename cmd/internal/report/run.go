package report

import (
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	// slow is how long a routine operation may take before it is shown.
	slow = time.Second
	// maxTail is how many lines of a running operation's output the live view shows at most.
	maxTail = 8
	// maxTitle is the widest that the column of titles gets.
	maxTitle = 36
)

// run is what the terminal knows of a run in progress.
type run struct {
	name, sandbox, runner string
	started               time.Time
	operations            []*operation
	byID                  map[string]*operation
	titleWidth            int
	rerun                 bool     // whether to say why operations are run
	warned                []string // warnings that were shown already
}

// operation is what is known of an operation so far. Its Status is empty until it has ended.
type operation struct {
	event.Outcome
	title    string
	prefix   string // of its lines in a log
	progress event.Progress
	logged   time.Time // when its progress was last printed
	output   lineScanner
	tail     []string
}

func newRun(e event.Event, started event.RunStarted, name string) *run {
	r := &run{name: name, sandbox: e.Sandbox, runner: started.Runner, started: e.Time, byID: map[string]*operation{}}
	for _, planned := range started.Operations {
		op := newOperation(event.Outcome{Operation: planned})
		r.operations = append(r.operations, op)
		r.byID[op.ID] = op
	}
	r.titleWidth = titleWidth(r.operations)
	return r
}

func newOperation(o event.Outcome) *operation {
	return &operation{Outcome: o, title: title(o.Operation)}
}

// titleWidth counts routine operations too, since any of them is shown if it turns out slow.
func titleWidth(operations []*operation) int {
	width := 0
	for _, op := range operations {
		width = max(width, min(widthOf(op.title), maxTitle))
	}
	return width
}

// byStage groups operations by stage, keeping their order.
func byStage(operations []*operation) [][]*operation {
	var stages [][]*operation
	for _, op := range operations {
		i := slices.IndexFunc(stages, func(stage []*operation) bool { return stage[0].Stage == op.Stage })
		if i < 0 {
			i, stages = len(stages), append(stages, nil)
		}
		stages[i] = append(stages[i], op)
	}
	return stages
}

func (op *operation) begin(now time.Time, attempt int) {
	op.output.flush()
	if op.Started.IsZero() {
		op.Started = now
	}
	op.Attempts, op.logged, op.tail = attempt, now, nil
}

func (op *operation) end(outcome event.Outcome) {
	op.output.flush()
	op.Outcome, op.tail = outcome, nil
}

func (op *operation) ended() bool   { return op.Status != "" }
func (op *operation) running() bool { return !op.ended() && !op.Started.IsZero() }

func (op *operation) elapsed(now time.Time) time.Duration {
	if op.running() {
		return now.Sub(op.Started)
	}
	return op.Duration
}

// routine operations are the plumbing that nobody wants to read about while it works.
// A pull is one, since most find their image there already.
func (op *operation) routine() bool {
	switch op.Kind {
	case kindStep, "build", "ready":
		return false
	default:
		return true
	}
}

// notable reports whether an operation deserves a line of its own.
func (r *run) notable(op *operation, now time.Time) bool {
	switch {
	case op.Kind == kindStep || op.Status == event.StatusFailed:
		return true
	case op.Started.IsZero():
		return false
	case r.rerun && (op.Kind == "start" || op.Kind == "process"):
		return true
	default:
		return !op.routine() || op.elapsed(now) >= slow
	}
}

func (op *operation) remember(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if len(op.tail) == maxTail {
		op.tail = slices.Delete(op.tail, 0, 1)
	}
	op.tail = append(op.tail, line)
}

// lastLines returns up to n lines, a progress bar that is still being drawn among them.
func (op *operation) lastLines(n int) []string {
	lines := op.tail
	if unfinished := op.output.unfinished(); unfinished != "" {
		lines = append(slices.Clip(lines), unfinished)
	}
	return lines[max(len(lines)-n, 0):]
}

// activity says what a running operation is doing.
func (op *operation) activity() string {
	amount := ""
	if p := op.progress; p.Total > 0 {
		amount = FormatBytes(p.Done) + " of " + FormatBytes(p.Total)
	}
	return joinNonEmpty("  ", amount, cleanLine(op.progress.Text))
}
