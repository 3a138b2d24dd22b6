package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

// listeners are those who follow events as they happen.
type listeners struct {
	terminal *report.Terminal
	hub      *report.Hub
	out      *checkedOutput
	screen   *report.Spool
	// patience ends when the screen's reader is no longer waited for: at an interrupt, or at the runs' time limit.
	patience context.Context
}

// listen shows the runs of these plans on screen.
func (a *app) listen(ctx context.Context, screen *os.File, plans []*plan.Plan, options report.TerminalOptions) *listeners {
	interactive := isTerminal(screen) && a.getenv("TERM") != "dumb" && acceptsEscapes(screen)
	options.Live = interactive && !a.verbose
	options.Color = interactive && a.getenv("NO_COLOR") == ""
	options.Size = func() (int, int) { return windowSize(screen) }
	options.GitHub, options.GitHubWorkspace = a.getenv("GITHUB_ACTIONS") == "true", a.getenv("GITHUB_WORKSPACE")
	options.Labels = len(plans) > 1
	var limit time.Duration
	for _, p := range plans {
		options.Dirs, limit = append(options.Dirs, p.Dir), max(limit, p.Timeout)
	}
	var to io.Writer = screen
	if a.mayKeep || slices.ContainsFunc(plans, func(p *plan.Plan) bool { return p.Cleanup != "always" }) {
		catchSIGPIPE()
		if screen == a.Stdout {
			to = a.out
		}
	}
	spool := report.NewSpool(to)
	terminal, warn := report.NewTerminal(spool, options), a.warn
	if options.Live { // The next redraw would erase what another has written.
		warn = func(text string) { terminal.Handle(event.Event{Body: event.Notice{Text: text, Warning: true}}) }
	}
	patience, stop := context.WithCancel(ctx)
	time.AfterFunc(limit, stop)
	return &listeners{terminal: terminal, hub: a.hub(warn), out: a.out, screen: spool, patience: patience}
}

// hub returns the State Hub that the environment asks for, or one that does nothing.
func (a *app) hub(warn func(string)) *report.Hub {
	return report.NewHub(a.getenv("STATE_HUB_URL"), a.getenv("WORKSTREAM_ID"), warn)
}

func (l *listeners) handle(e event.Event) {
	l.out.note(e)
	l.terminal.Handle(e)
	l.hub.Handle(e)
}

// close ends the view, and waits for its reader.
func (l *listeners) close() {
	l.terminal.Close()
	l.hub.Close()
	l.screen.Drain(l.patience)
}

// conclude comes after close and the reports. It prints the last line of a command with several runs.
func (l *listeners) conclude(results []event.Result) {
	l.terminal.Conclude(results)
	l.screen.Drain(l.patience)
}

// quietly returns a sink for commands on existing sandboxes, which show only notices and what steps print.
func (a *app) quietly(ctx context.Context) (sink event.Sink, stop func()) {
	spool := report.NewSpool(a.Stderr)
	output := report.CleanWriter(a.safe(spool))
	hub := a.hub(a.warn)
	return func(e event.Event) {
			hub.Handle(e)
			switch body := e.Body.(type) {
			case event.Notice:
				if body.Warning {
					fmt.Fprintln(a.safe(spool), "cuebox: warning:", report.Clean(body.Text))
				} else {
					fmt.Fprintln(spool, report.Clean(body.Text))
				}
			case event.Output:
				_, _ = output.Write(body.Data)
			}
		}, func() {
			output.Close()
			hub.Close()
			spool.Drain(ctx)
		}
}
