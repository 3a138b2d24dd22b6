package report

import (
	"bytes"
	"encoding/xml"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/engine/event"
)

func render(t *testing.T, write func(io.Writer, []event.Result) error, results ...event.Result) string {
	t.Helper()
	var out strings.Builder
	assert.NilError(t, write(&out, results))
	return out.String()
}

func TestVerdictIsTheWorst(t *testing.T) {
	for want, verdicts := range map[event.Verdict][]event.Verdict{
		event.Passed:    {event.Passed, event.Passed},
		event.Failed:    {event.Cancelled, event.Failed, event.Passed},
		event.Error:     {event.Failed, "", event.Passed},
		event.Cancelled: {event.Passed, event.Cancelled},
	} {
		assert.Equal(t, Verdict(each(verdicts, func(v event.Verdict) event.Result { return event.Result{Verdict: v} })), want)
	}
}

func TestJSON(t *testing.T) {
	r := failedRun()
	r.Outcomes, r.KeptUntil = r.Outcomes[9:13], epoch()
	golden.Assert(t, render(t, func(w io.Writer, r []event.Result) error { return WriteJSON(w, r, true) }, r), "result.json.golden")
	assert.Equal(t, render(t, func(w io.Writer, r []event.Result) error { return WriteJSON(w, r, false) }),
		`{"format":1,"verdict":"passed","runs":[]}`+"\n")
}

func TestJUnit(t *testing.T) {
	golden.Assert(t, render(t, WriteJUnit, failedRun(), passedRun()), "junit.xml.golden")
}

func parseJUnit(t *testing.T, r event.Result) junitSuites {
	t.Helper()
	var document junitSuites
	assert.NilError(t, xml.Unmarshal([]byte(render(t, WriteJUnit, r)), &document))
	return document
}

func TestJUnitIsNeverGreenUnlessTheRunPassed(t *testing.T) {
	for name, test := range map[string]struct {
		change func(r *event.Result)
		want   junitCounts
	}{
		"provision failed": {func(r *event.Result) {
			r.Outcomes = append(r.Outcomes, outcome("provision", "build:web", 0, 0))
			r.Outcomes[0].Status, r.Outcomes[1].Status = event.StatusSkipped, event.StatusFailed
			r.Failures = []event.Failure{{Operation: "build:web", Message: "broken"}}
		}, junitCounts{Tests: 2, Errors: 1, Skipped: 1}},
		"a service died":  {func(r *event.Result) { r.Failures = []event.Failure{{Message: "db died"}} }, junitCounts{Tests: 2, Errors: 1}},
		"interrupted":     {func(r *event.Result) { r.Outcomes[0].Status = event.StatusCancelled }, junitCounts{Tests: 1, Errors: 1}},
		"no reason given": {func(*event.Result) {}, junitCounts{Tests: 2, Errors: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := passedRun()
			r.Verdict = event.Error
			test.change(&r)
			assert.Equal(t, parseJUnit(t, r).junitCounts, test.want)
		})
	}
}

func TestJUnitHoldsTheEndOfAnyLog(t *testing.T) {
	log := []byte(strings.Repeat("early\n", junitFailedTail))
	for b := range 256 {
		log = append(log, byte(b), '\n')
	}
	r := hostileRun()
	r.Outcomes[0].Log = writeFile(t, filepath.Join(t.TempDir(), "log"), string(log)+"\uffff"+hostile)
	output := parseJUnit(t, r).Suites[0].Cases[0].Output
	assert.Assert(t, cmp.Regexp(`^\[\d+ kB left out\]\nearly\n`, output))
	assert.Assert(t, strings.HasSuffix(output, Clean(hostile)) && len(output) < 2*junitFailedTail)
}

func TestDefused(t *testing.T) {
	var out strings.Builder
	_, err := io.WriteString(Defused(&out), "a::b\n ::error::x\ny ##[error]z\n")
	assert.NilError(t, err)
	assert.Equal(t, out.String(), "a::b\n : :error::x\ny ## [error]z\n")
}

func TestStepSummary(t *testing.T) {
	golden.Assert(t, render(t, WriteStepSummary, failedRun(), hostileRun()), "summary.md.golden")
}

func TestStepSummaryStaysWithinGitHubsLimit(t *testing.T) {
	r := failedRun()
	r.Failures[0].Evidence[0].Text = strings.Repeat(strings.Repeat("x", 900)+"\n", 150)
	page := render(t, WriteStepSummary, slices.Repeat([]event.Result{r}, 10)...)
	assert.Assert(t, len(page) < 1<<20)
	assert.Equal(t, strings.Count(page, "e2e failed in"), 10)
}

func TestCriticalPath(t *testing.T) {
	assert.DeepEqual(t, slices.Sorted(maps.Keys(criticalPath(failedRun().Outcomes))), []string{
		"create:db", "pull:postgres:16", "ready:db", "ready:web", "remove:sandbox", "start:db", "start:web", "step:api", "step:smoke",
	})
}

func TestTestsComeBackFromAReport(t *testing.T) {
	odd := event.Test{Step: "s", Name: `"tests": [] ##[x]`, Status: event.TestFailed, Attempts: 1, Logs: []event.Evidence{{Title: "db", Text: "a\nb"}}, Attachments: []string{}}
	results := []event.Result{
		{Profile: "a", Warnings: []string{odd.Name, `"tests":[`}, Tests: []event.Test{odd, odd}}, {Profile: "b"}, {Profile: "c", Tests: []event.Test{odd}},
	}
	dir := t.TempDir()
	for _, indent := range []bool{true, false} {
		var document bytes.Buffer
		assert.NilError(t, WriteJSON(&document, results, indent))
		assert.Equal(t, bytes.Count(document.Bytes(), []byte("\n")) > 1, indent)
		assert.NilError(t, os.WriteFile(filepath.Join(dir, "result.json"), document.Bytes(), 0o644))
		read, err := ReadDir(dir)
		assert.NilError(t, err)
		for i, r := range results {
			assert.DeepEqual(t, read[i].Tests, append([]event.Test{}, r.Tests...))
		}
	}
}
