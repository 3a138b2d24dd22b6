package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// maxPassedRows is how many rows a stage spends on operations that passed and are not steps.
const maxPassedRows = 10

// summary is what stays on the screen of a run. The verdict comes last, where the eye lands.
func (t *Terminal) summary(r *run, result event.Result) []string {
	blocks := [][]string{append([]string{t.heading(r)}, t.outcomeRows(r, result)...)}
	blocks = append(blocks, t.tests(result))
	for _, failure := range result.Failures {
		blocks = append(blocks, t.failure(result, failure))
	}
	verdict := t.palette.verdict(result.Verdict, r.name+" "+conclusion(result))
	blocks = append(blocks, t.cautions(r, result), t.places(r, result), t.nextSteps(result),
		[]string{joinNonEmpty("  ", verdict, t.palette.paint(faint, tally(result)))})

	var lines []string
	for _, block := range blocks {
		if len(block) > 0 {
			lines = append(append(lines, ""), block...)
		}
	}
	if !t.screen.used {
		return lines[1:]
	}
	return lines
}

func (t *Terminal) outcomeRows(r *run, result event.Result) []string {
	operations := each(result.Outcomes, newOperation)
	for _, op := range operations {
		// An engine's errors are long, and the failure below the rows has them whole.
		if op.Kind != kindStep && slices.ContainsFunc(result.Failures, func(f event.Failure) bool {
			return f.Operation == op.ID && strings.Contains(f.Message, op.Reason)
		}) {
			op.Reason = ""
		}
	}
	var shown [][]*operation
	var folded []int
	stages := byStage(operations)
	for _, stage := range stages {
		rows, left := t.worthRepeating(r, stage)
		shown, folded = append(shown, rows), append(folded, left)
	}
	r.titleWidth = titleWidth(slices.Concat(shown...))
	var lines []string
	for i, stage := range stages {
		if len(shown[i]) == 0 && !slices.ContainsFunc(stage, func(op *operation) bool { return !op.Started.IsZero() }) {
			continue
		}
		lines = append(lines, t.stageRow(stage, time.Time{}))
		for _, op := range shown[i] {
			lines = append(lines, t.operationRow(r, op, time.Time{}))
		}
		if folded[i] > 0 {
			lines = append(lines, t.palette.paint(faint, fmt.Sprintf("    … %d more", folded[i])))
		}
	}
	return lines
}

// worthRepeating picks a stage's steps and failures and, unless a log has shown them, its slowest other operations.
func (t *Terminal) worthRepeating(r *run, stage []*operation) (rows []*operation, left int) {
	essential := 0
	for _, op := range stage {
		if urgency(op) > 0 {
			essential++
		} else if !t.options.Live || !r.notable(op, time.Time{}) {
			continue
		}
		rows = append(rows, op)
	}
	return mostUrgent(rows, time.Time{}, essential+maxPassedRows)
}

func (t *Terminal) failure(result event.Result, f event.Failure) []string {
	p := t.palette
	message := each(cleanLines(f.Message), func(line string) string { return p.paint(bold, line) })
	lines := hang(p.paint(bold+";"+red, "error:")+" ", message)
	if at := place(operationOf(result, f)); at != "" {
		lines = append(lines, "  "+p.paint(faint, "at")+" "+at)
	}
	for _, evidence := range f.Evidence {
		lines = append(lines, "  "+p.paint(faint, cleanLine(evidence.Title)))
		for _, line := range evidenceLines(evidence) {
			lines = append(lines, "  "+p.quote(line))
		}
	}
	return append(lines, hang("  "+p.paint(cyan, "fix:")+" ", cleanLines(f.Fix))...)
}

// cautions leaves out the warnings that stand right above the summary, as they do in the live view.
func (t *Terminal) cautions(r *run, result event.Result) []string {
	var lines []string
	for _, caution := range cautions(result) {
		if !t.options.Live || !slices.Contains(r.warned, caution) {
			lines = append(lines, hang(t.palette.paint(yellow, "warning:")+" ", cleanLines(caution))...)
		}
	}
	return lines
}

// places tells where the logs and artifacts are and, if the sandbox was kept, how to get in and out.
func (t *Terminal) places(r *run, result event.Result) []string {
	var lines []string
	add := func(name string, values ...string) {
		lines = append(lines, t.labelled(name, values)...)
	}
	logs, artifacts := cleanLines(result.Logs), cleanLines(result.Artifacts)
	for _, share := range result.Shares {
		logs, artifacts = append(logs, cleanLines(share.Logs)...), append(artifacts, cleanLines(share.Artifacts)...)
	}
	if !r.rerun || len(result.Failures) > 0 {
		add("logs", slices.Compact(logs)...)
	}
	add("artifacts", artifacts...)
	if result.KeptUntil.IsZero() {
		return lines
	}
	var addresses []string
	for _, service := range result.Services {
		addresses = append(addresses, each(service.Addresses, cleanLine)...)
	}
	id := cleanLine(result.SandboxID)
	add("kept", "until "+result.KeptUntil.Format("Mon 2 Jan 15:04 MST"))
	add("addresses", addresses...)
	if result.Reused { // the run that made the sandbox has told the rest
		return lines
	}
	ways := []string{"cuebox exec " + id + " -- sh"}
	if names := startedServices(result); len(names) > 0 {
		add("services", strings.Join(names, ", "))
		ways = append(ways, "cuebox exec "+id+" --service NAME -- sh")
	}
	add("get in", append(ways, "cuebox logs "+id)...)
	add("remove", "cuebox down "+id)
	return lines
}

func (t *Terminal) labelled(name string, values []string) []string {
	return hang("  "+t.palette.paint(faint, padRight(name, len("artifacts")))+"  ", values)
}

func (t *Terminal) nextSteps(result event.Result) []string {
	if t.options.Next == nil {
		return nil
	}
	next := t.options.Next(result)
	return append(t.labelled("rerun", cleanLines(next.Rerun)), t.labelled("shell", cleanLines(next.Shell))...)
}

// startedServices names the containers that were started. Result.Services has the host's processes too.
func startedServices(result event.Result) []string {
	var names []string
	for _, o := range result.Outcomes {
		if o.Kind == "start" && o.Status == event.StatusPassed {
			names = append(names, cleanLine(o.Name))
		}
	}
	return names
}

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
