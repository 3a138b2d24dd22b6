package cli

import (
	"fmt"
	"os"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/plan"
)

// listeners are those who follow events as they happen.
type listeners struct {
	terminal *report.Terminal
	hub      *report.Hub
}

// listen shows the runs of these plans on screen.
func (a *app) listen(screen *os.File, plans []*plan.Plan, options report.TerminalOptions) *listeners {
	interactive := isTerminal(screen) && a.getenv("TERM") != "dumb" && acceptsEscapes(screen)
	options.Live = interactive && !a.verbose
	options.Color = interactive && a.getenv("NO_COLOR") == ""
	options.Size = func() (int, int) { return windowSize(screen) }
	options.GitHub, options.GitHubWorkspace = a.getenv("GITHUB_ACTIONS") == "true", a.getenv("GITHUB_WORKSPACE")
	options.Labels = len(plans) > 1
	for _, p := range plans {
		options.Dirs = append(options.Dirs, p.Dir)
	}
	terminal, warn := report.NewTerminal(screen, options), a.warn
	if options.Live { // The next redraw would erase what another has written.
		warn = func(text string) { terminal.Handle(event.Event{Body: event.Notice{Text: text, Warning: true}}) }
	}
	return &listeners{terminal: terminal, hub: a.hub(warn)}
}

// hub returns the State Hub that the environment asks for, or one that does nothing.
func (a *app) hub(warn func(string)) *report.Hub {
	return report.NewHub(a.getenv("STATE_HUB_URL"), a.getenv("WORKSTREAM_ID"), warn)
}

func (l *listeners) handle(e event.Event) {
	l.terminal.Handle(e)
	l.hub.Handle(e)
}

func (l *listeners) close() {
	l.terminal.Close()
	l.hub.Close()
}

// quietly returns a sink for commands on existing sandboxes, which show only notices and what steps print.
func (a *app) quietly() (sink event.Sink, stop func()) {
	output := report.CleanWriter(a.safe(a.Stderr))
	hub := a.hub(a.warn)
	return func(e event.Event) {
			hub.Handle(e)
			switch body := e.Body.(type) {
			case event.Notice:
				if body.Warning {
					a.warn(body.Text)
				} else {
					fmt.Fprintln(a.Stderr, report.Clean(body.Text))
				}
			case event.Output:
				_, _ = output.Write(body.Data)
			}
		}, func() {
			output.Close()
			hub.Close()
		}
}
