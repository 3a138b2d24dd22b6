package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	// maxListedTests is how many failed tests, and how many flaky ones, the terminal and the CI summary list.
	maxListedTests = 20
	// Of those, the first maxExplainedTests have their detail and the services' lines.
	maxExplainedTests = 5
	maxDetailLines    = 30
)

// testTally counts tests, as in "298 tests passed, 2 failed".
func testTally(tests []event.Test) string {
	counts := map[event.TestStatus]int{}
	for _, test := range tests {
		counts[test.Status]++
	}
	return countsInWords("test", counts, event.TestPassed, event.TestFailed, event.TestFlaky, event.TestSkipped)
}

// testsWith returns at most limit tests of a status, and how many more there are.
func testsWith(r event.Result, status event.TestStatus, limit int) (tests []event.Test, more int) {
	for _, test := range r.Tests {
		if test.Status == status && len(tests) < limit {
			tests = append(tests, test)
		} else if test.Status == status {
			more++
		}
	}
	return tests, more
}

func testTitle(test event.Test) string {
	parts := slices.Compact([]string{cleanLine(test.Suite), cleanLine(test.Name)}) // Jest gives both the same
	return cmp.Or(joinNonEmpty(" › ", parts...), "(no name)")
}

// testRemark says how often a test failed, where its status does not.
func testRemark(r event.Result, test event.Test) string {
	switch {
	case test.Failures == 0:
		return ""
	case r.Repeats > 1:
		return fmt.Sprintf("failed %d of %s (%.3g%%)", test.Failures, Count(test.Attempts, "run"), 100*float64(test.Failures)/float64(max(test.Attempts, 1)))
	case test.Status == event.TestFlaky:
		return fmt.Sprintf("flaky: failed %d of %s", test.Failures, Count(test.Attempts, "attempt"))
	case test.Attempts > 1:
		return Count(test.Attempts, "attempt")
	}
	return ""
}

// testLines returns a test's message and, with detail, the rest of what its report says, without saying anything twice.
func testLines(test event.Test, detail bool, limit int) []string {
	text := test.Message
	if detail && test.Detail != "" {
		text = test.Detail
		if first, _, _ := strings.Cut(test.Message, "\n"); !strings.Contains(test.Detail, first) {
			text = test.Message + "\n" + test.Detail
		}
	}
	lines := each(cleanLines(text), func(line string) string { return truncate(line, maxEvidenceWidth) })
	if left := len(lines) - limit; left > 1 {
		lines = slices.Concat(lines[:limit/2], []string{fmt.Sprintf("… %d lines", left)}, lines[limit/2+left:])
	}
	return lines
}

// tests lists those that failed, after those that are flaky.
func (t *Terminal) tests(result event.Result) (lines []string) {
	p := t.palette
	for _, status := range []event.TestStatus{event.TestFlaky, event.TestFailed} {
		mark := p.mark(event.StatusFailed)
		if status == event.TestFlaky {
			mark = p.paint(yellow, "~")
		}
		tests, more := testsWith(result, status, maxListedTests)
		for i, test := range tests {
			about := joinNonEmpty(" · ", cleanLine(test.File), testRemark(result, test))
			lines = append(lines, mark+" "+joinNonEmpty("  ", p.paint(bold, testTitle(test)), p.paint(faint, about)))
			explained := status == event.TestFailed && i < maxExplainedTests
			for _, line := range testLines(test, explained, maxDetailLines) {
				lines = append(lines, "  "+p.quote(line))
			}
			if !explained {
				continue
			}
			for _, log := range test.Logs {
				lines = append(lines, "  "+p.paint(faint, cleanLine(log.Title)))
				lines = append(lines, each(evidenceLines(log), func(line string) string { return "  " + p.quote(line) })...)
			}
			lines = append(lines, each(test.Attachments, func(path string) string { return "  " + p.paint(faint, "attached") + " " + cleanLine(path) })...)
		}
		if more > 0 {
			lines = append(lines, p.paint(faint, fmt.Sprintf("… %d more %s; --report DIR lists them", more, status)))
		}
	}
	return lines
}

// markdownTests lists those that failed or are flaky.
func markdownTests(r event.Result) string {
	var page strings.Builder
	for _, status := range []event.TestStatus{event.TestFailed, event.TestFlaky} {
		mark := statusEmoji(event.StatusFailed)
		if status == event.TestFlaky {
			mark = "🔁"
		}
		tests, more := testsWith(r, status, maxListedTests)
		for i, test := range tests {
			about := escapeMarkdown(joinNonEmpty(" · ", test.File, testRemark(r, test)))
			fmt.Fprintf(&page, "%s %s\n\n", mark, joinNonEmpty(" · ", "**"+escapeMarkdown(testTitle(test))+"**", about))
			explained := status == event.TestFailed && i < maxExplainedTests
			page.WriteString(codeBlock("message", testLines(test, explained, maxDetailLines)))
			for _, log := range test.Logs {
				if explained {
					page.WriteString(codeBlock(log.Title, evidenceLines(log)))
				}
			}
		}
		if more > 0 {
			fmt.Fprintf(&page, "… %d more %s\n\n", more, status)
		}
	}
	return page.String()
}

// byStep groups tests by their step, keeping their order.
func byStep(tests []event.Test) (groups [][]event.Test) {
	for start, i := 0, 1; i <= len(tests); i++ {
		if i == len(tests) || tests[i].Step != tests[start].Step {
			groups, start = append(groups, tests[start:i]), i
		}
	}
	return groups
}
