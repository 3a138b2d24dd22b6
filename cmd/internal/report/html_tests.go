package report

import (
	"fmt"
	"path"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

const (
	// htmlProblems is how many failed tests of a run the page explains, and how many flaky ones.
	htmlProblems = 100
	// htmlTests is how many tests of a step it lists.
	htmlTests = 2000
)

type pageTests struct {
	Problems []pageTest
	// More tells of the failed and flaky tests that Problems leaves out.
	More  []string
	Steps []pageTestList
}

type pageTestList struct {
	Step, Tally string
	Rows        []pageTest
	More        int
}

type pageTest struct {
	Title, File, Took, Remark, Text string
	Status                          event.TestStatus
	Open                            bool
	Logs                            []event.Evidence
	Attachments                     []pageLink
}

func newPageTests(r event.Result) (tests pageTests) {
	row := func(test event.Test) pageTest {
		return pageTest{Title: testTitle(test), File: cleanLine(test.File), Took: formatDuration(test.Duration), Remark: testRemark(r, test), Status: test.Status}
	}
	for _, status := range []event.TestStatus{event.TestFailed, event.TestFlaky} {
		problems, more := testsWith(r, status, htmlProblems)
		for i, test := range problems {
			problem := row(test)
			problem.Open, problem.Text = status == event.TestFailed && i < maxExplainedTests, strings.Join(testLines(test, true, maxEvidenceLines), "\n")
			problem.Logs = each(test.Logs, func(log event.Evidence) event.Evidence {
				return event.Evidence{Title: cleanLine(log.Title), Text: strings.Join(evidenceLines(log), "\n")}
			})
			problem.Attachments = each(test.Attachments, func(file string) pageLink { return link(cleanLine(path.Base(file)), file) })
			tests.Problems = append(tests.Problems, problem)
		}
		if more > 0 {
			tests.More = append(tests.More, fmt.Sprintf("%d more %s; result.json has them all.", more, status))
		}
	}
	for _, group := range byStep(r.Tests) {
		shown := group[:min(len(group), htmlTests)]
		tests.Steps = append(tests.Steps, pageTestList{Step: cleanLine(group[0].Step), Tally: testTally(group), Rows: each(shown, row), More: len(group) - len(shown)})
	}
	return tests
}
