package suite

import (
	"path"
	"slices"

	"github.com/cuebox/cuebox/engine/event"
)

// Ledger follows a step's tests through its attempts. Its zero value is empty.
type Ledger struct {
	cases []*Case
}

// identity tells a test from others, and finds it again in the next attempt. Names may repeat, as once for each browser.
type identity struct {
	file, suite, name string
	occurrence        int
}

func identities(cases []*Case) []identity {
	seen := make(map[identity]int, len(cases))
	all := make([]identity, len(cases))
	for i, c := range cases {
		first := identity{file: c.File, suite: c.Suite, name: c.Name}
		all[i] = first
		all[i].occurrence = seen[first]
		seen[first]++
	}
	return all
}

// Add takes in the cases of an attempt. A test that has failed stays so until it passes: being skipped or left out is not enough.
func (l *Ledger) Add(cases []*Case) {
	if len(l.cases) == 0 {
		l.cases = cases
		return
	}
	known := make(map[identity]*Case, len(l.cases))
	for i, id := range identities(l.cases) {
		known[id] = l.cases[i]
	}
	for i, id := range identities(cases) {
		c, earlier := cases[i], known[id]
		switch {
		case earlier == nil:
			l.cases = append(l.cases, c)
		case earlier.Status == event.TestSkipped:
			*earlier = *c
		case c.Status != event.TestSkipped:
			attempts, failures, status := earlier.Attempts+c.Attempts, earlier.Failures+c.Failures, c.Status
			if c.Failures > 0 {
				*earlier = *c
			}
			if status == event.TestPassed && failures > 0 {
				status = event.TestFlaky
			}
			earlier.Status, earlier.Duration, earlier.Attempts, earlier.Failures = status, c.Duration, attempts, failures
		}
	}
}

// Retried is [Ledger.Add] for a retry that ran to its end; everything is set if it ran all of the step's tests, and passed.
// A failure that stood for a whole file has no case once the file loads, so it counts as flaky when the file's tests have run.
func (l *Ledger) Retried(cases []*Case, everything bool) {
	ran, reported := map[string]bool{}, map[identity]bool{}
	for i, id := range identities(cases) {
		ran[cases[i].File], reported[id] = true, true
	}
	perFile := map[string]int{}
	for _, c := range l.cases {
		perFile[c.File]++
	}
	for i, id := range identities(l.cases) {
		c := l.cases[i]
		forFile := c.traced && ran[c.File] && (c.whole || perFile[c.File] == 1)
		if c.Status == event.TestFailed && !reported[id] && (everything || forFile) {
			c.Status, c.Attempts = event.TestFlaky, c.Attempts+1
		}
	}
	l.Add(cases)
}

// Count returns how many tests have this status.
func (l *Ledger) Count(status event.TestStatus) (n int) {
	for _, c := range l.cases {
		if c.Status == status {
			n++
		}
	}
	return n
}

// FilesWith returns those of files that hold the tests of these statuses. It returns none unless all those tests can be traced.
func (l *Ledger) FilesWith(files []string, statuses ...event.TestStatus) []string {
	wanted := map[string]bool{}
	for _, c := range l.cases {
		if slices.Contains(statuses, c.Status) {
			if !c.traced {
				return nil
			}
			wanted[c.File] = true
		}
	}
	found := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !wanted[path.Clean(file)] })
	if len(found) < len(wanted) {
		return nil
	}
	return found
}

// Cases returns every test that is known.
func (l *Ledger) Cases() []*Case { return l.cases }

// Unreported returns those of files that none of cases was traced to. certain is set if every case was traced.
func Unreported(files []string, cases []*Case) (unreported []string, certain bool) {
	reported := map[string]bool{}
	certain = len(cases) > 0
	for _, c := range cases {
		reported[c.File], certain = reported[c.File] || c.traced, certain && c.traced
	}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return reported[path.Clean(file)] }), certain
}

// Summarize is for repeated runs, whose order means nothing: a test that passed in any of them is flaky.
func (l *Ledger) Summarize() {
	for _, c := range l.cases {
		if c.Status == event.TestFailed && c.Failures < c.Attempts {
			c.Status = event.TestFlaky
		}
	}
}

// Tests returns what is known of each test of a step.
func (l *Ledger) Tests(step string, mask func(string) string) []event.Test {
	tests := make([]event.Test, len(l.cases))
	for i, c := range l.cases {
		tests[i] = c.Test
		tests[i].Step, tests[i].File = step, mask(c.File)
	}
	return tests
}
