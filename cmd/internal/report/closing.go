package report

import (
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

// maxNamed is how many runs of one verdict the closing line names.
const maxNamed = 20

// Conclude prints the line that ends a command of several runs: how many ended how, and which did not pass.
func (t *Terminal) Conclude(results []event.Result) {
	if len(results) < 2 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.screen.print("", t.palette.verdict(Verdict(results), closingLine(results)))
	t.screen.flush()
}

func closingLine(results []event.Result) string {
	names := map[event.Verdict][]string{}
	for i, name := range runNames(results) {
		verdict := event.Worst(results[i].Verdict)
		names[verdict] = append(names[verdict], name)
	}
	var parts []string
	if passed := names[event.Passed]; len(passed) > 0 {
		parts = append(parts, fmt.Sprint(len(passed), " passed"))
	}
	for _, verdict := range []event.Verdict{event.Failed, event.Error, event.Cancelled} {
		runs, words := names[verdict], string(verdict)
		if verdict == event.Error {
			words = "ended in an error"
		}
		list := strings.Join(runs[:min(len(runs), maxNamed)], ", ")
		if len(runs) > maxNamed {
			list += ", …"
		}
		if len(runs) > 0 {
			parts = append(parts, fmt.Sprintf("%d %s (%s)", len(runs), words, list))
		}
	}
	return Count(len(results), "run") + ": " + strings.Join(parts, ", ")
}
