// Package report shows runs to people and to programs: on the terminal, as
// JSON, JUnit, HTML and Markdown, and to a State Hub.
//
// Every text in an event may come from a spec or from a program under test, so
// all of it is cleaned before it is shown.
package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	kindStep      = "step"
	stageValidate = "validate"

	// Evidence is bounded; the log has the rest.
	maxEvidenceLines = 200
	maxEvidenceWidth = 1000
)

// Verdict returns the worst of the results'.
func Verdict(results []event.Result) event.Verdict {
	worst := event.Passed
	for _, r := range results {
		worst = event.Worst(worst, r.Verdict)
	}
	return worst
}

func steps(r event.Result) []event.Outcome {
	return slices.DeleteFunc(slices.Clone(r.Outcomes), func(o event.Outcome) bool { return o.Kind != kindStep })
}

// cases returns what a list of results shows: every step, and what else has failed.
func cases(r event.Result) []event.Outcome {
	return slices.DeleteFunc(slices.Clone(r.Outcomes), func(o event.Outcome) bool {
		return o.Kind == event.KindShare || o.Kind != kindStep && o.Status != event.StatusFailed
	})
}

// operationOf returns the operation that failed, or the zero one if the fault was not in any.
func operationOf(r event.Result, f event.Failure) event.Operation {
	for _, o := range r.Outcomes {
		if o.ID == f.Operation {
			return o.Operation
		}
	}
	return event.Operation{}
}

// title names an operation: a step by its name alone, others as in "build web".
func title(o event.Operation) string {
	if o.Kind == kindStep || o.Kind == event.KindShare {
		return cleanLine(o.Name)
	}
	return cleanLine(o.Kind + " " + o.Name)
}

// fileOf returns the file that asks for an operation, or nothing if an argument such as "--set" does.
func fileOf(o event.Operation) string {
	if o.Line == 0 && strings.HasPrefix(o.File, "--") {
		return ""
	}
	return cleanLine(o.File)
}

// place is where the spec asks for an operation, if that is known.
func place(o event.Operation) string {
	if o.File == "" || o.Line == 0 {
		return fileOf(o)
	}
	return fmt.Sprintf("%s:%d", fileOf(o), o.Line)
}

// remark says what there is to know of an outcome besides its status and duration.
func remark(o event.Outcome) string {
	reason := cleanLine(o.Reason)
	switch {
	case o.Status == event.StatusSkipped || o.Status == event.StatusCancelled:
		if !strings.HasPrefix(reason, string(o.Status)) && !strings.HasSuffix(reason, " "+string(o.Status)) {
			return joinNonEmpty(": ", string(o.Status), reason)
		}
	case o.Attempts > 1:
		return joinNonEmpty(", ", reason, Count(o.Attempts, "attempt"))
	}
	return reason
}

// took is empty for an operation that never ran.
func took(o event.Outcome) string {
	if o.Started.IsZero() {
		return ""
	}
	return formatDuration(o.Duration)
}

func evidenceLines(e event.Evidence) []string {
	lines := cleanLines(e.Text)
	return each(lines[max(len(lines)-maxEvidenceLines, 0):], func(line string) string {
		return truncate(line, maxEvidenceWidth)
	})
}

// runName names a run by its profile and by as much of its folder as tells it from the other folders.
func runName(profile, dir string, dirs []string) string {
	if profile == "" { // The spec was refused.
		return "cuebox"
	}
	others := slices.DeleteFunc(slices.Clone(dirs), func(other string) bool { return other == dir })
	name, parts := profile, strings.Split(filepath.ToSlash(dir), "/")
	for n := 1; len(others) > 0 && n <= len(parts); n++ {
		end := strings.Join(parts[len(parts)-n:], "/")
		name = end + "/" + profile
		others = slices.DeleteFunc(others, func(other string) bool { return !strings.HasSuffix(filepath.ToSlash(other), "/"+end) })
	}
	return cleanLine(name)
}

// conclusion completes a sentence that begins with a run's name.
func conclusion(r event.Result) string {
	if r.Partial {
		r.Partial = false
		return conclusion(r) + " (partial)"
	}
	if r.Cached {
		return string(r.Verdict) + " (cached)"
	}
	duration := formatDuration(r.Duration)
	switch {
	case r.Verdict == event.Passed && !r.KeptUntil.IsZero() && tally(r) == "": // It was only brought up.
		return "is ready after " + duration
	case r.Verdict == event.Passed || r.Verdict == event.Failed:
		return string(r.Verdict) + " in " + duration
	case r.Verdict == event.Cancelled:
		return "was cancelled after " + duration
	case r.Duration < time.Millisecond:
		return "could not begin"
	default:
		return "ended in an error after " + duration
	}
}

// tally counts the validate steps and their tests.
func tally(r event.Result) string { return joinNonEmpty("; ", stepTally(r), testTally(r.Tests)) }

// stepTally counts the validate steps, as in "2 steps passed, 1 failed".
func stepTally(r event.Result) string {
	if r.Cached {
		return "nothing was run"
	}
	counts := map[event.Status]int{}
	for _, o := range steps(r) {
		if o.Stage == stageValidate {
			counts[o.Status]++
		}
	}
	return countsInWords("step", counts, event.StatusPassed, event.StatusFailed, event.StatusCancelled, event.StatusSkipped)
}

// countsInWords leaves out the counts that are zero, and gives the noun to the first.
func countsInWords[Status ~string](noun string, counts map[Status]int, order ...Status) string {
	var parts []string
	for _, status := range order {
		if n := counts[status]; n > 0 && parts == nil {
			parts = append(parts, Count(n, noun)+" "+string(status))
		} else if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", status))
		}
	}
	return strings.Join(parts, ", ")
}

// cautions lists what deserves a look even in a run that passed.
func cautions(r event.Result) []string {
	all := each(r.Warnings, Clean)
	for _, s := range r.Services {
		if s.Restarts > 0 && s.FailedStart == "" {
			all = append(all, restarted(s))
		}
	}
	return slices.Concat(all, failedStarts(r), auditNote(r))
}

func restarted(s event.Service) string {
	return cleanLine(s.Name) + " restarted " + Count(s.Restarts, "time")
}

func failedStarts(r event.Result) (warnings []string) {
	for _, s := range r.Services {
		if s.FailedStart != "" {
			warnings = append(warnings, restarted(s)+", and may be only half set up. The start that failed ended with:\n"+Clean(s.FailedStart))
		}
	}
	return warnings
}

func formatDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	default:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
}

// formatTime writes a time in UTC, and nothing for the zero time.
func formatTime(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(layout)
}

// FormatBytes writes a size in the unit that suits it.
func FormatBytes(n int64) string {
	switch size := float64(n); {
	case size < 1e3:
		return fmt.Sprintf("%d B", n)
	case size < 1e6:
		return fmt.Sprintf("%.0f kB", size/1e3)
	case size < 1e9:
		return fmt.Sprintf("%.1f MB", size/1e6)
	default:
		return fmt.Sprintf("%.1f GB", size/1e9)
	}
}

// Count writes a number and a noun, as in "1 step" and "2 steps".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// runNames names each of the results.
func runNames(results []event.Result) []string {
	dirs := each(results, func(r event.Result) string { return r.Dir })
	return each(results, func(r event.Result) string { return runName(r.Profile, r.Dir, dirs) })
}
