package suite

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/mask"
)

func read(report string) ([]*Case, error) {
	return NewReader(mask.New([]string{"hunter2"}).String).Read(strings.NewReader(report), int64(len(report)))
}

// describe returns a line for each case, or the error.
func describe(report string) string {
	cases, err := read(report)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, c := range cases {
		fields := []string{fmt.Sprintf("%s %s/%s %s %d/%d", c.Status, c.Suite, c.Name, c.Duration, c.Failures, c.Attempts)}
		for _, text := range append([]string{c.File, c.Message, c.Detail}, c.Attached...) {
			if text != "" {
				fields = append(fields, fmt.Sprintf("%q", text))
			}
		}
		lines = append(lines, strings.Join(fields, " "))
	}
	return strings.Join(lines, "\n")
}

const junitSample = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="99" failures="0">
 <testsuite name="outer" file="o.js">
  <testcase name="é" time="1,024.12"/>
  <testsuite name="inner">
   <testcase classname="c" name="red" time="0,160"><failure message="` + "\x1b" + `[31mno&#27;[0m &amp; hunter2">one
two</failure><system-out>[[ATTACHMENT|shot 1.png]]</system-out></testcase>
   <testcase classname="c" name="red"><error message="teardown"/></testcase>
  </testsuite>
  <testcase name="again" time="80.803us"><flakyFailure message="once"><stackTrace>at x</stackTrace></flakyFailure></testcase>
  <testcase name="never" time="NaN"><failure/><rerunFailure/><properties><property name="attachment" value="a.txt"/></properties></testcase>
  <testcase name="later"><skipped message="not yet"/></testcase>
  <testcase name="off" status="disabled"/>
  <error message="did not load"/>
 </testsuite>
</testsuites>
`

const junitWant = `passed outer/é 17m4.12s 0/1 "o.js"
failed c/red 160ms 1/1 "o.js" "\x1b[31mno\x1b[0m & ***" "one\ntwo\n\nteardown" "shot 1.png"
flaky outer/again 81µs 1/2 "o.js" "once" "at x"
failed outer/never 0s 2/2 "o.js" "a.txt"
skipped outer/later 0s 0/1 "o.js" "not yet"
skipped outer/off 0s 0/1 "o.js"
failed outer/(the suite) 0s 1/1 "o.js" "did not load"`

const goSample = `go: downloading something
{"ImportPath":"m/c [m/c.test]","Action":"build-output","Output":"c.go:1: undefined: é\n"}
{"Action":"start","Package":"m/a"}
{"Action":"run","Package":"m/a","Test":"TestOne"}
{"Action":"run","Package":"m/b","Test":"TestHangs"}
{"Action":"output","Package":"m/a","Test":"TestOne","Output":"=== RUN   TestOne\n"}
{"Action":"output","Package":"m/a","Test":"TestOne","Output":"    a_test.go:5: got hunter2\n"}
{"Action":"fail","Package":"m/a","Test":"TestOne","Elapsed":0.5}
{"Action":"run","Package":"m/a","Test":"TestTwo"}
{"Action":"pass","Package":"m/a","Test":"TestTwo"}
{"Action":"fail","Package":"m/a"}
{"Action":"fail","Package":"m/c","FailedBuild":"m/c [m/c.test]"}
{"Action":"output","Package":"m/b","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"m/b"}
`

const goWant = `failed m/a/TestOne 500ms 1/1 "a_test.go:5: got ***" "    a_test.go:5: got ***"
failed m/b/TestHangs 0s 1/1 "panic: test timed out" "panic: test timed out"
passed m/a/TestTwo 0s 0/1
failed m/c/(the package) 0s 1/1 "c.go:1: undefined: é" "c.go:1: undefined: é"`

// savedForms returns a text as it is, with CRLF, with a byte order mark, and as UTF-16.
func savedForms(t *testing.T, text string) []string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	forms := []string{text, crlf, "\uFEFF" + text}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.Replace(crlf, "UTF-8", "UTF-16", 1))
		assert.NilError(t, err)
		forms = append(forms, wide)
	}
	return forms
}

func TestReportsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	for report, want := range map[string]string{junitSample: junitWant, goSample: goWant} {
		for _, form := range savedForms(t, report) {
			assert.Equal(t, describe(form), want)
		}
	}
	assert.Equal(t, describe("<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase name='\xe9'/></testsuite>"), "passed /é 0s 0/1")
	assert.Equal(t, describe("\uFEFF<testsuite><testcase name='\xe9\uFFFF'/></testsuite>"), "passed /\uFFFD\uFFFD 0s 0/1")
}

func TestAReportThatIsCutAnywhereIsRefused(t *testing.T) {
	for _, report := range []string{junitSample, goSample} {
		// Go's format cannot tell a cut before its first package from a run without tests.
		for n := strings.Index(report, `{"Action":"start"`) + 2; n < len(report)-1; n++ {
			assert.Equal(t, describe(report[:n]), "is cut short", report[:n])
		}
	}
}

func TestBadReports(t *testing.T) {
	for _, c := range []struct{ report, want string }{
		{" \n", "is empty"},
		{"ok  \tm/a\t0.1s\n", "is neither JUnit XML nor the output of `go test -json`"},
		{`{"stats": {}}`, "is neither JUnit XML nor the output of `go test -json`"},
		{"<html></html>", "is not JUnit XML: its root is <html>, not <testsuites> or <testsuite>"},
		{"<testsuite>\n</testcase>", "is not valid XML: line 2: element <testsuite> closed by </testcase>"},
		{`<!DOCTYPE a [<!ENTITY e "x">]><testsuite name="&e;"/>`, "is not valid XML: line 1: invalid character entity &e;"},
		{strings.Repeat("<testsuite>", 101), "is nested deeper than the limit of 100 levels"},
		{"<testsuite><testcase>" + strings.Repeat("<a>", 101), "is nested deeper than the limit of 100 levels"},
		{"<testsuite>" + strings.Repeat("<testcase/>", maxCases+1), "takes the step past the limit of 250,000 tests"},
	} {
		assert.Equal(t, describe(c.report), c.want)
	}
	_, err := NewReader(nil).Read(nil, maxReport+1)
	assert.Error(t, err, "is larger than the limit of 256 MiB")
}

func TestLongTextIsMaskedBeforeItIsCut(t *testing.T) {
	cases, err := read("<testsuite><testcase><failure>" + strings.Repeat("éhunter2", 100_000) + "</failure></testcase></testsuite>")
	assert.NilError(t, err)
	assert.Assert(t, len(cases[0].Detail) < maxDetail+10 && len(cases[0].Message) < maxMessage+10)
	assert.Equal(t, strings.Trim(cases[0].Detail, "é*"), " […] ")
}

func TestWindow(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	cases, err := read(`<testsuite><testcase time="2"/><testcase time="1"/><testcase time="3" timestamp="2030-01-01T01:00:04+01:00"/></testsuite>`)
	assert.NilError(t, err)
	window := func(c *Case, took time.Duration) string {
		from, to, exact := c.Window(began, began.Add(took))
		return fmt.Sprint(from.Sub(began), to.Sub(began), exact)
	}
	assert.Equal(t, window(cases[1], 7*time.Second), "2s 4s false")
	assert.Equal(t, window(cases[1], 5*time.Second), "0s 5s false") // they ran side by side
	assert.Equal(t, window(cases[2], 7*time.Second), "4s 7s true")
}

// TestCorpus compares reports that other programs wrote with a plain count of their elements.
func TestCorpus(t *testing.T) {
	dir := testbed.JUnitCorpus(t)
	refused := map[string]string{"corrupt-xml.xml": "is cut short", "non-junit.xml": "is not JUnit XML"}
	files := 0
	assert.NilError(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".xml" {
			return err
		}
		files++
		data, err := os.ReadFile(name)
		assert.NilError(t, err)
		cases, err := read(string(data))
		if want := refused[filepath.Base(name)]; want != "" {
			assert.ErrorContains(t, err, want, name)
			return nil
		}
		assert.NilError(t, err, name)
		elements := bytes.Split(data, []byte("<testcase"))[1:]
		assert.Equal(t, len(cases), len(elements), name)
		for i, element := range elements {
			want := event.TestPassed
			if regexp.MustCompile(`<(failure|error)`).Match(element) {
				want = event.TestFailed
			} else if regexp.MustCompile(`<skipped|status='disabled'`).Match(element) {
				want = event.TestSkipped
			}
			assert.Equal(t, cases[i].Status, want, "%s: %s", name, cases[i].Name)
		}
		return nil
	}))
	assert.Assert(t, files > 0)
}

func BenchmarkRead100000(b *testing.B) {
	var report strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&report, `<testcase classname="tests.test_%d.TestOrders" name="test_case[%d]" time="0.012"/>`, i/100, i)
	}
	for b.Loop() {
		_, err := read("<testsuite>" + report.String() + "</testsuite>")
		assert.NilError(b, err)
	}
}
