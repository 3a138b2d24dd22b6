package suite

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/event"
)

// goEvent is one line of `go test -json`.
type goEvent struct {
	Time                    time.Time
	Action, Package, Test   string
	Output                  string
	Elapsed                 float64
	ImportPath, FailedBuild string
}

// goTest is a test that has begun, or the package itself.
type goTest struct {
	result *Case
	output []byte
}

type goPackage struct {
	own     goTest
	running map[string]*goTest
	failed  bool
}

// goReport reads the output of `go test -json`.
type goReport struct {
	reader *Reader
	cases  []*Case
	// packages holds those that have begun and not ended.
	packages map[string]*goPackage
	builds   map[string]*goTest
}

func readGoTest(reader *Reader, text *bufio.Reader) ([]*Case, error) {
	report := goReport{reader: reader, packages: map[string]*goPackage{}, builds: map[string]*goTest{}}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, 4*maxReport)
	events, brokeOff := 0, false
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if !bytes.HasPrefix(line, []byte("{")) {
			continue // standard error may be mixed in
		}
		var e goEvent
		brokeOff = json.Unmarshal(line, &e) != nil
		if brokeOff || e.Action == "" {
			continue
		}
		events++
		if err := report.take(e); err != nil {
			return nil, err
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case events == 0:
		return nil, errFormat
	case brokeOff || len(report.packages) > 0:
		return nil, errCutShort
	}
	return report.cases, nil
}

func (g *goReport) take(e goEvent) error {
	if strings.HasPrefix(e.Action, "build-") {
		g.builds[e.ImportPath] = cmp.Or(g.builds[e.ImportPath], &goTest{})
		g.builds[e.ImportPath].print(e.Output)
		return nil
	}
	pkg := g.packages[e.Package]
	if pkg == nil {
		pkg = &goPackage{running: map[string]*goTest{}}
		g.packages[e.Package] = pkg
	}
	status, ends := goStatus(e.Action)
	test := pkg.running[e.Test]
	switch {
	case e.Action == "output":
		cmp.Or(test, &pkg.own).print(e.Output)
	case e.Test == "" && ends:
		return g.endPackage(pkg, e, status)
	case e.Test != "" && test == nil && (ends || e.Action == "run"):
		test = &goTest{result: g.begin(e)}
		pkg.running[e.Test] = test
		if len(g.cases) > maxCases {
			return errTooMany
		}
	case test != nil && e.Action == "cont":
		test.result.Started = e.Time
	}
	if test == nil || !ends {
		return nil
	}
	delete(pkg.running, e.Test)
	pkg.failed = pkg.failed || status == event.TestFailed
	test.result.Duration = duration(e.Elapsed)
	return g.end(test, status)
}

func goStatus(action string) (status event.TestStatus, ends bool) {
	switch action {
	case "pass", "bench":
		return event.TestPassed, true
	case "fail":
		return event.TestFailed, true
	case "skip":
		return event.TestSkipped, true
	}
	return "", false
}

func (g *goReport) begin(e goEvent) *Case {
	c := &Case{Test: event.Test{Suite: e.Package, Name: e.Test, Attempts: 1}, Started: e.Time}
	g.cases = append(g.cases, c)
	return c
}

func (g *goReport) end(test *goTest, status event.TestStatus) error {
	c := test.result
	c.Status = status
	if status == event.TestFailed {
		c.Failures = 1
	}
	if status != event.TestPassed {
		c.Detail = string(test.output)
	}
	return g.reader.admit(c)
}

// endPackage also ends the tests that a panic or a timeout left running, and benchmarks, which report no end.
func (g *goReport) endPackage(pkg *goPackage, e goEvent, status event.TestStatus) error {
	delete(g.packages, e.Package)
	for _, test := range pkg.running {
		if len(test.output) == 0 {
			test.output = pkg.own.output
		}
		test.result.Duration = duration(e.Time.Sub(test.result.Started).Seconds())
		if err := g.end(test, status); err != nil {
			return err
		}
	}
	if status != event.TestFailed || pkg.failed || len(pkg.running) > 0 {
		return nil
	}
	e.Test, e.Time = "(the package)", time.Time{}
	whole := &goTest{result: g.begin(e), output: slices.Concat(cmp.Or(g.builds[e.FailedBuild], &goTest{}).output, pkg.own.output)}
	whole.result.whole = true
	return g.end(whole, status)
}

// print keeps a test's own lines, up to a bound, and leaves out those that frame it.
func (t *goTest) print(line string) {
	for _, frame := range []string{"=== ", "--- PASS", "--- FAIL", "--- SKIP", "# "} {
		if strings.HasPrefix(strings.TrimLeft(line, " "), frame) {
			return
		}
	}
	t.output = append(t.output, line...)
	// Whole lines go, from the middle, so that no secret is cut in two.
	if len(t.output) > 8*maxDetail {
		head := bytes.LastIndexByte(t.output[:2*maxDetail], '\n') + 1
		tail := len(t.output) - 2*maxDetail
		t.output = slices.Delete(t.output, head, tail+bytes.IndexByte(t.output[tail:], '\n')+1)
	}
}
