package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// How much of a log a test case holds. CI systems refuse large files.
const (
	junitFailedTail = 64 << 10
	junitPassedTail = 4 << 10
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time       string          `xml:"time,attr"`
	Timestamp  string          `xml:"timestamp,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property,omitempty"`
	Cases      []junitCase     `xml:"testcase"`
	Warnings   string          `xml:"system-err,omitempty"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	// Flaky is Surefire's element for a failure that a retry made good.
	Flaky  *junitProblem `xml:"flakyFailure"`
	Output string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes a test suite for each run, and one for the tests of each step. A failed validate step is a
// failure, whatever else went wrong is an error, and a step that never ran is skipped.
func WriteJUnit(w io.Writer, results []event.Result) error {
	document := junitSuites{Name: "cuebox"}
	for i, name := range runNames(results) {
		suite := newJUnitSuite(name, results[i])
		document.add(suite.Cases)
		document.Suites = append(document.Suites, suite)
		for _, tests := range byStep(results[i].Tests) {
			suite := newJUnitTests(name+"."+cleanLine(tests[0].Step), tests)
			document.add(suite.Cases)
			document.Suites = append(document.Suites, suite)
		}
	}
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

func newJUnitTests(name string, tests []event.Test) junitSuite {
	var total time.Duration
	suite := junitSuite{Name: name, Cases: each(tests, func(test event.Test) junitCase {
		total += test.Duration
		c := junitCase{Class: cmp.Or(cleanLine(test.Suite), name), Name: cleanLine(test.Name), Time: seconds(test.Duration), File: Clean(test.File)}
		problem := junitProblem{Message: Clean(test.Message), Text: Clean(test.Detail)}
		switch test.Status {
		case event.TestFailed:
			c.Failure = new(problem)
		case event.TestFlaky:
			c.Flaky = new(problem)
		case event.TestSkipped:
			c.Skipped = new(problem)
		}
		for _, log := range test.Logs {
			c.Output += cleanLine(log.Title) + ":\n" + strings.Join(evidenceLines(log), "\n") + "\n"
		}
		for _, path := range test.Attachments {
			c.Output += "[[ATTACHMENT|" + cleanLine(path) + "]]\n"
		}
		return c
	})}
	suite.Time = seconds(total)
	suite.add(suite.Cases)
	return suite
}

func newJUnitSuite(name string, r event.Result) junitSuite {
	suite := junitSuite{
		Name:      name,
		Time:      seconds(r.Duration),
		Timestamp: formatTime(r.Started, "2006-01-02T15:04:05"),
		Warnings:  strings.Join(cautions(r), "\n"),
		Properties: []junitProperty{
			{"verdict", string(r.Verdict)}, {"sandbox_id", r.SandboxID}, {"runner", r.Runner}, {"digest", r.Digest},
		},
	}
	if r.Cached {
		suite.Properties = append(suite.Properties, junitProperty{"cached", "true"})
	}
	if r.Partial {
		suite.Properties = append(suite.Properties, junitProperty{"partial", "true"})
	}
	unexplained := slices.Clone(r.Failures)
	for _, o := range cases(r) {
		var own []event.Failure
		if o.Status == event.StatusFailed {
			elsewhere := func(f event.Failure) bool { return f.Operation != o.ID }
			own = slices.DeleteFunc(slices.Clone(unexplained), elsewhere)
			unexplained = slices.DeleteFunc(unexplained, func(f event.Failure) bool { return !elsewhere(f) })
		}
		suite.Cases = append(suite.Cases, newJUnitCase(name, o, own))
	}
	suite.add(suite.Cases)
	// A run that did not pass must never read as green, whatever its steps did.
	if len(unexplained) > 0 || r.Verdict != event.Passed && suite.Failures+suite.Errors == 0 {
		sandbox := junitCase{Class: name, Name: "sandbox", Time: seconds(0), Error: newJUnitProblem(name+" "+conclusion(r), unexplained)}
		suite.Cases = append(suite.Cases, sandbox)
		suite.add([]junitCase{sandbox})
	}
	return suite
}

func newJUnitCase(run string, o event.Outcome, failures []event.Failure) junitCase {
	c := junitCase{Class: run + "." + o.Stage, Name: title(o.Operation), Time: seconds(o.Duration), File: fileOf(o.Operation), Line: o.Line}
	problem, tail := newJUnitProblem(cmp.Or(remark(o), string(o.Status)), failures), int64(junitFailedTail)
	switch {
	case o.Status == event.StatusPassed:
		tail = junitPassedTail
	case o.Status == event.StatusFailed && o.Stage == stageValidate && o.Kind == kindStep:
		c.Failure = problem
	case o.Status == event.StatusSkipped || o.Status == event.StatusCancelled && o.Started.IsZero():
		c.Skipped = problem
	default:
		c.Error = problem
	}
	c.Output = readTail(o.Log, tail).String()
	return c
}

func newJUnitProblem(message string, failures []event.Failure) *junitProblem {
	var parts []string
	for _, f := range failures {
		parts = append(parts, Clean(f.Message))
		for _, evidence := range f.Evidence {
			parts = append(parts, cleanLine(evidence.Title)+":\n"+strings.Join(evidenceLines(evidence), "\n"))
		}
		parts = append(parts, Clean(f.Fix))
	}
	if len(failures) > 0 {
		message = cleanLine(failures[0].Message)
	}
	return &junitProblem{Message: message, Text: joinNonEmpty("\n\n", parts...)}
}

func (n *junitCounts) add(cases []junitCase) {
	for _, c := range cases {
		n.Tests++
		switch {
		case c.Failure != nil:
			n.Failures++
		case c.Error != nil:
			n.Errors++
		case c.Skipped != nil:
			n.Skipped++
		}
	}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
