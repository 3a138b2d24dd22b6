package report

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// redrawEvery is how often the live view is drawn, however fast events come.
const redrawEvery = 100 * time.Millisecond

// TerminalOptions says how a Terminal shows runs.
type TerminalOptions struct {
	// Live redraws a view of the runs in place. Otherwise lines are only added.
	Live bool
	// Size returns the size of the window. Live needs it.
	Size  func() (columns, rows int)
	Color bool
	// Stream prints all that validate steps print above the live view, instead of its last lines in it.
	Stream bool
	// Labels is for several runs: lines begin with their run's profile.
	Labels bool
	// Dirs holds the absolute folders of all runs. If they differ, a run's name includes its folder's.
	Dirs []string
	// Causes says why operations are redone, from a sandbox's second round on.
	Causes bool
	// Next, if set, words the commands that lead back to a run's failure.
	Next func(event.Result) NextSteps
	// Idle is the line that the live view shows between runs.
	Idle string
	// GitHub adds log groups and annotations, and keeps output from forging them. It overrides Live.
	GitHub bool
	// GitHubWorkspace is the folder that the paths in annotations are relative to.
	GitHubWorkspace string
}

// NextSteps holds the commands that rerun a failed step, and that open a shell where it ran. Both may be empty.
type NextSteps struct{ Rerun, Shell string }

// Terminal shows runs to a person. It is safe for concurrent use.
type Terminal struct {
	options TerminalOptions
	palette palette

	mu     sync.Mutex
	screen screen
	runs   []*run      // those in progress, oldest first
	last   string      // the sandbox of the run that finished last
	paused bool        // set while a step has the screen
	redraw *time.Timer // set while a redraw is due
}

// NewTerminal returns a Terminal that writes to w. While a live view is shown, nothing else should.
func NewTerminal(w io.Writer, options TerminalOptions) *Terminal {
	options.Live = options.Live && !options.GitHub
	return &Terminal{
		options: options,
		palette: palette(options.Color),
		screen:  screen{to: w, live: options.Live, github: options.GitHub, size: options.Size},
	}
}

// Handle shows an event. It is an event.Sink.
func (t *Terminal) Handle(e event.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.find(e.Sandbox)
	urgent := true
	switch body := e.Body.(type) {
	case event.RunStarted:
		t.start(e, body)
		urgent = false // A quick run is over before it would flicker.
	case event.RunFinished:
		t.finish(r, body.Result)
	case event.Notice:
		t.notice(r, body)
	default:
		if r != nil {
			t.update(r, e)
		}
		urgent = false
	}
	if urgent || !t.options.Live || t.screen.full() {
		t.draw()
	}
	t.schedule()
}

// Close prints what is still held back and removes the live view.
func (t *Terminal) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.runs) > 0 {
		t.drop(t.runs[0])
	}
	if t.redraw != nil {
		t.redraw.Stop()
		t.redraw = nil
	}
	t.options.Idle = ""
	t.screen.group("")
	t.draw()
}

// Pause takes the live view away, and writes nothing until [Terminal.Resume].
func (t *Terminal) Pause() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.options.Live {
		t.screen.redraw(func(int) []string { return nil })
	}
	t.paused = true
}

// Resume undoes [Terminal.Pause].
func (t *Terminal) Resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused = false
}

func (t *Terminal) find(sandbox string) *run {
	if i := slices.IndexFunc(t.runs, func(r *run) bool { return r.sandbox == sandbox }); i >= 0 {
		return t.runs[i]
	}
	return nil
}

func (t *Terminal) drop(r *run) {
	for _, op := range r.operations {
		op.output.flush()
	}
	t.runs = slices.DeleteFunc(t.runs, func(other *run) bool { return other == r })
}

func (t *Terminal) start(e event.Event, started event.RunStarted) {
	if unfinished := t.find(e.Sandbox); unfinished != nil {
		t.drop(unfinished)
	}
	r := newRun(e, started, runName(started.Profile, started.Dir, t.options.Dirs))
	r.rerun = started.Reused || t.options.Causes && t.last == e.Sandbox
	for _, op := range r.operations {
		op.prefix = t.label(r) + t.palette.paint(faint, padRight(op.title, r.titleWidth)) + " "
		op.output = lineScanner{color: t.options.Color, emit: func(line []byte, _ bool) { t.output(op, string(line)) }}
	}
	t.runs = append(t.runs, r)
	if !t.options.Live {
		t.screen.print(t.heading(r))
	}
}

func (t *Terminal) update(r *run, e event.Event) {
	switch body := e.Body.(type) {
	case event.OperationStarted:
		if op := r.byID[body.ID]; op != nil {
			op.begin(e.Time, body.Attempt)
			t.logStart(r, op)
		}
	case event.Output:
		if op := r.byID[body.ID]; op != nil {
			op.output.scan(body.Data)
		}
	case event.Progress:
		if op := r.byID[body.ID]; op != nil {
			op.progress = body
			t.logProgress(op, e.Time)
		}
	case event.OperationFinished:
		if op := r.byID[body.ID]; op != nil {
			op.end(body.Outcome)
			t.logEnd(r, op)
		}
	}
}

func (t *Terminal) output(op *operation, line string) {
	if !t.options.Live || t.options.Stream && op.Stage == stageValidate {
		t.log(op, t.palette.quote(line))
	} else {
		op.remember(line)
	}
}

func (t *Terminal) notice(r *run, n event.Notice) {
	head := t.palette.paint(cyan, "note:") + " "
	if n.Warning {
		head = t.palette.paint(yellow, "warning:") + " "
	}
	for _, line := range hang(head, cleanLines(n.Text)) {
		t.screen.print(t.label(r) + line)
	}
	if r != nil && n.Warning {
		r.warned = append(r.warned, Clean(n.Text))
	}
}

func (t *Terminal) finish(r *run, result event.Result) {
	if r == nil { // The run ended before it had a plan to announce.
		r = &run{name: runName(result.Profile, result.Dir, t.options.Dirs), sandbox: result.SandboxID, runner: result.Runner}
	}
	t.drop(r)
	t.last = r.sandbox
	t.screen.group("")
	t.screen.print(t.summary(r, result)...)
	if t.options.GitHub {
		for _, failure := range result.Failures {
			t.screen.command(annotation(r.name, result, failure, t.options.GitHubWorkspace))
		}
	}
}

func (t *Terminal) draw() {
	if t.paused {
		return
	}
	if !t.options.Live {
		t.screen.flush()
		return
	}
	t.screen.redraw(func(rows int) []string { return t.frame(time.Now(), rows) })
}

// schedule keeps the timers moving while there are runs, and costs nothing between them.
func (t *Terminal) schedule() {
	if !t.options.Live || len(t.runs) == 0 || t.redraw != nil {
		return
	}
	t.redraw = time.AfterFunc(redrawEvery, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.redraw = nil
		if len(t.runs) > 0 {
			t.draw()
			t.schedule()
		}
	})
}

func (t *Terminal) heading(r *run) string {
	about := joinNonEmpty(" · ", cleanLine(r.runner), cleanLine(r.sandbox))
	return joinNonEmpty("  ", t.palette.paint(bold, r.name), t.palette.paint(faint, about))
}

func (t *Terminal) label(r *run) string {
	if r == nil || !t.options.Labels {
		return ""
	}
	return t.palette.paint(cyan, "["+r.name+"]") + " "
}
