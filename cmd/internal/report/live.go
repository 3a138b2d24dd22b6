package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const barWidth = 16

// frame draws the runs in progress in at most so many rows, which they share equally.
func (t *Terminal) frame(now time.Time, rows int) []string {
	if len(t.runs) == 0 && t.options.Idle != "" && rows > 0 {
		return []string{t.palette.paint(faint, t.options.Idle)}
	}
	var lines []string
	for i, r := range t.runs {
		left, waiting := rows-len(lines), len(t.runs)-i
		if left <= 0 {
			break
		}
		if left == 1 && waiting > 1 {
			return append(lines, t.palette.paint(faint, "… "+Count(waiting, "more run")))
		}
		lines = append(lines, t.liveRun(r, now, max(left/waiting, 1))...)
	}
	return lines
}

// liveRun spends its rows on the stages first, then on operations, then on their output.
func (t *Terminal) liveRun(r *run, now time.Time, rows int) []string {
	lines := []string{t.heading(r) + "  " + timer(now.Sub(r.started))}
	stages := byStage(r.operations)
	spare := rows - 1 - len(stages)
	if spare < 0 {
		return []string{lines[0] + "  " + t.palette.paint(faint, fraction(r.operations))}
	}
	shown := slices.DeleteFunc(slices.Clone(r.operations), func(op *operation) bool { return !r.notable(op, now) })
	shown, left := mostUrgent(shown, now, spare-min(outputRows(shown, maxTail), spare/3))
	spare -= len(shown)
	if left > 0 && spare > 0 {
		spare--
	} else {
		left = 0
	}
	tail := tailLength(shown, spare)
	for _, stage := range stages {
		lines = append(lines, t.stageRow(stage, now))
		for _, op := range shown {
			if op.Stage == stage[0].Stage {
				lines = append(lines, t.operationRow(r, op, now))
				for _, line := range op.lastLines(tail) {
					lines = append(lines, "      "+t.palette.quote(line))
				}
			}
		}
	}
	if left > 0 {
		lines = append(lines, t.palette.paint(faint, fmt.Sprintf("  … %d more", left)))
	}
	return lines
}

// mostUrgent picks operations to fit in rows, keeping their order. If some are
// left out, it says how many and leaves a row for saying so.
func mostUrgent(operations []*operation, now time.Time, rows int) (picked []*operation, left int) {
	if len(operations) <= rows {
		return operations, 0
	}
	ranked := slices.Clone(operations)
	slices.SortStableFunc(ranked, func(a, b *operation) int {
		return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(b.elapsed(now), a.elapsed(now)))
	})
	ranked = ranked[:max(rows-1, 0)]
	picked = slices.DeleteFunc(slices.Clone(operations), func(op *operation) bool { return !slices.Contains(ranked, op) })
	return picked, len(operations) - len(picked)
}

func urgency(op *operation) int {
	switch {
	case op.Status == event.StatusFailed:
		return 3
	case op.running():
		return 2
	case op.Kind == kindStep:
		return 1
	default:
		return 0
	}
}

// tailLength is the most lines of output that each operation can show in rows.
func tailLength(operations []*operation, rows int) int {
	n := maxTail
	for n > 0 && outputRows(operations, n) > rows {
		n--
	}
	return n
}

func outputRows(operations []*operation, each int) int {
	rows := 0
	for _, op := range operations {
		rows += len(op.lastLines(each))
	}
	return rows
}

func (t *Terminal) stageRow(stage []*operation, now time.Time) string {
	var first, last time.Time
	for _, op := range stage {
		if op.Started.IsZero() {
			continue
		}
		if first.IsZero() || op.Started.Before(first) {
			first = op.Started
		}
		if end := op.Started.Add(op.elapsed(now)); end.After(last) {
			last = end
		}
	}
	name := "  " + cleanLine(stage[0].Stage)
	switch {
	case first.IsZero():
		return t.palette.paint(faint, name)
	case slices.ContainsFunc(stage, func(op *operation) bool { return !op.ended() }):
		return name + "  " + t.palette.paint(faint, fraction(stage))
	default:
		return name + "  " + t.palette.paint(faint, formatDuration(last.Sub(first)))
	}
}

func (t *Terminal) operationRow(r *run, op *operation, now time.Time) string {
	p := t.palette
	name := padRight(truncate(op.title, maxTitle), r.titleWidth)
	mark, duration, note := p.mark(op.Status), took(op.Outcome), p.paint(faint, remark(op.Outcome))
	switch {
	case op.running():
		mark, duration, note = p.paint(cyan, spinner(now.Sub(r.started))), timer(op.elapsed(now)), t.progress(op)
	case op.Status == event.StatusFailed:
		note = p.paint(red, remark(op.Outcome))
	case !op.ended():
		mark, name = p.paint(faint, "·"), p.paint(faint, name)
	}
	if r.rerun && op.Cause != "" {
		note = joinNonEmpty("  ", note, p.paint(faint, "← "+cleanLine(op.Cause)))
	}
	return strings.TrimRight(fmt.Sprintf("    %s %s %s  %s", mark, name, p.paint(faint, fmt.Sprintf("%6s", duration)), note), " ")
}

func (t *Terminal) progress(op *operation) string {
	var attempt, bar string
	if op.Attempts > 1 {
		attempt = t.palette.paint(yellow, fmt.Sprint("attempt ", op.Attempts))
	}
	if p := op.progress; p.Total > 0 {
		filled := int(min(max(p.Done, 0), p.Total) * barWidth / p.Total)
		bar = t.palette.paint(cyan, strings.Repeat("━", filled)) + t.palette.paint(faint, strings.Repeat("─", barWidth-filled))
	}
	return joinNonEmpty("  ", attempt, bar, t.palette.paint(faint, op.activity()))
}

func fraction(operations []*operation) string {
	ended := 0
	for _, op := range operations {
		if op.ended() {
			ended++
		}
	}
	return fmt.Sprintf("%d/%d", ended, len(operations))
}

// timer counts in tenths from the start; milliseconds would only flicker.
func timer(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("0.%ds", max(d, 0)/(100*time.Millisecond))
	}
	return formatDuration(d)
}

func spinner(elapsed time.Duration) string {
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return string(frames[int(max(elapsed, 0)/redrawEvery)%len(frames)])
}
