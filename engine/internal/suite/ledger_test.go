package suite

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
)

func TestTrace(t *testing.T) {
	files := strings.Fields("e2e/tests/test_a.py e2e/tests/sub/test_a.py e2e/ui/cart.spec.ts e2e/pkg/ e2e/pkg/db/ e2e/java/com/x/FooTest.java e2e/v1.2/test_b.py")
	for attributes, want := range map[string]string{
		`classname="tests.test_a"`:                     "e2e/tests/test_a.py",
		`classname="e2e.tests.sub.test_a.TestX.Inner"`: "e2e/tests/sub/test_a.py",
		`file="/app/tests/test_a.py"`:                  "e2e/tests/test_a.py",
		`file="C:\w\e2e\tests\sub\test_a.py"`:          "e2e/tests/sub/test_a.py",
		`classname="cart.spec.ts"`:                     "e2e/ui/cart.spec.ts",
		`classname="v1.2.test_b.TestX"`:                "e2e/v1.2/test_b.py",
		`classname="com.x.FooTest"`:                    "e2e/java/com/x/FooTest.java",
		`classname="example.com/m/pkg/db"`:             "e2e/pkg/db",
		`file="pkg/x_test.go"`:                         "e2e/pkg",
		`name="tests.test_a"`:                          "e2e/tests/test_a.py",
		`classname="test_a"`:                           "", // two files end so
		`classname="a cart"`:                           "",
	} {
		cases, err := read("<testsuite><testcase " + attributes + "><failure/></testcase></testsuite>")
		assert.NilError(t, err)
		NewTracer(files, "e2e").Trace(cases)
		assert.Equal(t, cases[0].File, want, attributes)
	}
}

// attemptOf makes cases of words such as "a.x-": the test x of the file a failed. A test without a sign passed, and one with ? was skipped.
func attemptOf(t *testing.T, words string) []*Case {
	var report strings.Builder
	for word := range strings.FieldsSeq(words) {
		name := strings.TrimRight(word, "-?")
		file, name, _ := strings.Cut(name, ".")
		child := map[byte]string{'-': "<failure/>", '?': "<skipped/>"}[word[len(word)-1]]
		fmt.Fprintf(&report, `<testcase file=%q name=%q>%s</testcase>`, file, name, child)
	}
	cases, err := read("<testsuite>" + report.String() + "</testsuite>")
	assert.NilError(t, err)
	NewTracer([]string{"a", "b"}, "").Trace(cases)
	return cases
}

func TestLedger(t *testing.T) {
	for _, c := range []struct {
		name, first, second string
		everything          bool
		want                string
	}{
		{"a pass on a retry is flaky", "a.x- a.y b.z", "a.x a.y", false, "x flaky 1/2, y passed 0/2, z passed 0/1"},
		{"a retry can break another test", "a.x- a.y", "a.x a.y-", false, "x flaky 1/2, y failed 1/2"},
		{"being skipped is no pass", "a.x- a.y", "a.x? a.y", true, "x failed 1/1, y passed 0/2"},
		{"being left out is no pass", "a.x- a.y", "a.y", false, "x failed 1/1, y passed 0/2"},
		{"a file that did not load has run now", "a.load- b.z", "a.x", false, "load flaky 1/2, z passed 0/1, x passed 0/1"},
		{"Jest tells twice of such a file", "a.a- a.a-", "a.x", false, "a flaky 1/2, a flaky 1/2, x passed 0/1"},
		{"a file that did not load has not run", "a.load- b.z", "b.z", false, "load failed 1/1, z passed 0/2"},
		{"everything has passed now", "c.setup- a.x", "a.x", true, "setup flaky 1/2, x passed 0/2"},
		{"equal names stay apart", "a.x a.x-", "a.x a.x-", false, "x passed 0/2, x failed 2/2"},
	} {
		var ledger Ledger
		ledger.Add(attemptOf(t, c.first))
		ledger.Retried(attemptOf(t, c.second), c.everything)
		var got []string
		for _, test := range ledger.Cases() {
			got = append(got, fmt.Sprintf("%s %s %d/%d", test.Name, test.Status, test.Failures, test.Attempts))
		}
		assert.Equal(t, strings.Join(got, ", "), c.want, c.name)
	}
}

func TestFilesWithNeedsEveryFailureTraced(t *testing.T) {
	var ledger Ledger
	ledger.Add(attemptOf(t, "a.x b.y- c.z"))
	assert.DeepEqual(t, ledger.FilesWith([]string{"a", "b"}, event.TestFailed), []string{"b"})
	assert.Equal(t, len(ledger.FilesWith([]string{"a"}, event.TestFailed)), 0)
	ledger.Add(attemptOf(t, "c.z-"))
	assert.Equal(t, len(ledger.FilesWith([]string{"a", "b"}, event.TestFailed)), 0)
}
