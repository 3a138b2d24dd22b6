package execute

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/suite"
)

// maxRerunFiles is how many files the command that reruns failed tests names. Beyond that it runs the whole step.
const maxRerunFiles = 50

// testsError fails a step for what its tests did. It counts as a command that failed, whatever that exited with.
type testsError struct {
	reason, fix string
	// listed is set if the tests or the reason say more than the step's last output would.
	listed bool
}

func (e *testsError) Error() string { return e.reason }

func (e *testsError) Unwrap() error { return &fault.ExitError{Status: 1} }

// failure says why an attempt did not pass. failed counts the tests that stand as failed.
func (r *stepRun) failure(try attempt, failed int) error {
	exit := &fault.ExitError{Status: try.exit}
	switch {
	case try.err != nil:
		return try.err
	case try.badReport != "" && try.exit != 0:
		return &testsError{reason: fmt.Sprintf("%v, and %s", exit, try.badReport)}
	case try.badReport != "":
		return &testsError{reason: try.badReport, fix: "See that the step writes all that tests.reports names, each time. Those paths start in its working folder."}
	case failed == 0 && len(try.cases) > 0:
		return &testsError{reason: fmt.Sprintf("%v, though no test failed", exit)}
	case failed == 0:
		return exit
	}
	reason := countTests(failed) + " failed"
	switch {
	case try.failed() == 0:
		reason += ", and did not run again in the retry"
	case try.exit == 0:
		reason += ", though the command exited with 0"
	case !try.finished():
		reason += ", and the command ended with " + exit.Error()
	}
	return &testsError{reason: reason, fix: r.rerunAdvice(event.TestFailed), listed: try.finished()}
}

// checkFlaky is for a step that has passed.
func (r *stepRun) checkFlaky() error {
	flaky := r.ledger.Count(event.TestFlaky)
	switch {
	case !r.options.FailOnFlaky:
	case flaky > 0:
		return &testsError{reason: countTests(flaky) + " passed only on a retry (--fail-on-flaky)", fix: r.rerunAdvice(event.TestFlaky), listed: true}
	case r.outcome.Attempts > 1 && r.options.Repeat <= 1:
		return &testsError{reason: "it passed only on a retry (--fail-on-flaky)", listed: true}
	}
	return nil
}

// rerunAdvice gives the command that runs the tests of these statuses, and as few others as it can.
func (r *stepRun) rerunAdvice(statuses ...event.TestStatus) string {
	words := r.options.Command
	if len(words) == 0 {
		words = []string{"cuebox", "run", "-p", r.operator.session.Plan.Profile}
	}
	words = slices.Concat(words, []string{"--step", r.op.Name})
	arguments := r.op.Step.Arguments
	if files := r.ledger.FilesWith(r.files, statuses...); len(arguments) == 0 && len(files) <= maxRerunFiles {
		arguments = suite.Arguments(files, r.op.Step.Tests.Base)
	}
	if len(arguments) > 0 {
		words = slices.Concat(words, []string{"--"}, arguments)
	}
	for i, word := range words {
		quoted, err := syntax.Quote(word, syntax.LangBash)
		if err != nil {
			quoted = strconv.Quote(word)
		}
		words[i] = quoted
	}
	return "Run again with:\n  " + strings.Join(words, " ")
}

func countTests(n int) string {
	if n == 1 {
		return "1 test"
	}
	return fmt.Sprint(n, " tests")
}
