package cli

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

const (
	ctrlC = 3
	// interruptsToCancel is how many Ctrl-C in a row cancel a run whose command takes no notice of them.
	interruptsToCancel = 3
)

// console lends cuebox's terminal to one step of a run, for as long as that runs.
type console struct {
	app       *app
	listeners *listeners
	step      string
	cancel    context.CancelFunc

	// interrupts counts the Ctrl-C that were typed last, and cancelled says that they ended the run.
	interrupts atomic.Int32
	cancelled  atomic.Bool
	// midLine is set while the step's output ends without a line break.
	midLine bool
}

// stepForTerminal returns the id of the step that the user has typed after "--", if it can have the terminal.
func (a *app) stepForTerminal(plans []*plan.Plan, steps []string, screen *os.File) string {
	// Windows has no terminal to offer a command whose output is read.
	if len(plans) != 1 || len(steps) > 1 || runtime.GOOS == "windows" || !isTerminal(a.Stdin) || !isTerminal(screen) || !isForeground(a.Stdin) {
		return ""
	}
	for _, op := range plans[0].Operations {
		if op.Stage == plan.Validate && (len(steps) == 0 || slices.Contains(steps, op.Name)) && (op.Step.OneOff == nil || op.Step.Warm != "") {
			return op.ID
		}
	}
	return ""
}

// lendTerminal returns the context of a run in which a step has the terminal, and changes options to suit.
func (a *app) lendTerminal(ctx context.Context, step string, screen *os.File, l *listeners, options *engine.Options) (context.Context, *console) {
	c := &console{app: a, listeners: l, step: step}
	ctx, c.cancel = context.WithCancel(ctx)
	options.Events, options.Console = c.handle, engine.Console{Step: step, Stdin: c, Terminal: followWindow(ctx, screen)}
	return ctx, c
}

func (c *console) Read(p []byte) (int, error) {
	n, err := c.app.Stdin.Read(p)
	if n > 0 && p[n-1] != ctrlC {
		c.interrupts.Store(0)
	} else if n > 0 && c.interrupts.Add(int32(bytes.Count(p[:n], []byte{ctrlC}))) >= interruptsToCancel {
		c.interrupt()
	}
	return n, err
}

func (c *console) interrupt() {
	c.cancelled.Store(true)
	c.cancel()
}

func (c *console) handle(e event.Event) {
	switch body := e.Body.(type) {
	case event.OperationStarted:
		if body.ID == c.step && body.Attempt == 1 {
			c.listeners.handle(e)
			c.listeners.terminal.Pause()
			c.listeners.screen.Drain(c.listeners.patience)
			_ = c.app.takeTerminal(makeRaw) // the command then gets whole lines
			return
		}
	case event.Output:
		if body.ID == c.step && len(body.Data) > 0 {
			_, _ = c.listeners.screen.Write(body.Data)
			c.midLine = !bytes.HasSuffix(body.Data, []byte("\n"))
			return
		}
	case event.OperationFinished:
		if body.ID == c.step {
			c.takeBack()
		}
	}
	c.listeners.handle(e)
}

func (c *console) takeBack() {
	if c.midLine {
		_, _ = c.listeners.screen.Write([]byte("\r\n"))
	}
	c.listeners.screen.Drain(c.listeners.patience)
	c.app.restoreTerminal()
	c.listeners.terminal.Resume()
	if c.interrupts.Load() > 0 { // Ctrl-C ended the command, whatever its status
		c.interrupt()
	}
}
