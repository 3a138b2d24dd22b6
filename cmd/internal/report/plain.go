package report

import (
	"fmt"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// progressEvery is how often a log says what a long operation is doing.
const progressEvery = 5 * time.Second

// log prints a line about an operation. The prefix is what keeps output from passing for cuebox's own.
func (t *Terminal) log(op *operation, text string) {
	if t.options.Labels { // Groups cannot overlap, and the stages of several runs do.
		t.screen.group("output")
	} else {
		t.screen.group(op.Stage)
	}
	t.screen.print(op.prefix + text)
}

func (t *Terminal) logStart(r *run, op *operation) {
	if t.options.Live && (op.Attempts <= 1 || !t.options.Stream || op.Stage != stageValidate) {
		return
	}
	switch {
	case op.Attempts > 1:
		t.log(op, fmt.Sprint("↻ attempt ", op.Attempts))
	case r.rerun && r.notable(op, op.Started):
		t.log(op, joinNonEmpty(": ", "▸ started", cleanLine(op.Cause)))
	case !op.routine() && op.Kind != "ready":
		t.log(op, "▸ started")
	}
}

func (t *Terminal) logProgress(op *operation, now time.Time) {
	if t.options.Live || now.Sub(op.logged) < progressEvery {
		return
	}
	op.logged = now
	t.log(op, "… "+op.activity())
}

// logEnd leaves operations that never ran to the summary.
func (t *Terminal) logEnd(r *run, op *operation) {
	if t.options.Live || !r.notable(op, op.Started) || op.Started.IsZero() && op.Status != event.StatusFailed {
		return
	}
	t.log(op, t.palette.mark(op.Status)+" "+joinNonEmpty("  ", formatDuration(op.Duration), remark(op.Outcome)))
}
