package main

import (
	"context"
	"os"
	"testing"
	"time"

	"gotest.tools/v3/assert"
)

func TestRaceTakesTurnsAndMedians(t *testing.T) {
	var order string
	scripted := func(name string, times ...time.Duration) contender {
		return func(context.Context) (time.Duration, error) {
			order += name
			next := times[0]
			times = times[1:]
			return next, nil
		}
	}
	medians, err := race(t.Context(), 4, scripted("a", 900, 10, 30, 20), scripted("b", 5, 5, 1, 7), nil)
	assert.NilError(t, err)
	assert.DeepEqual(t, medians, []time.Duration{25, 5, 0})
	assert.Equal(t, order, "ab"+"ba"+"ab"+"ab")
}

func TestWatchFiguresAreJudged(t *testing.T) {
	s := &section{rounds: 5, header: []string{"", "Measured"}}
	for _, f := range parseWatch("goos: linux\n" +
		"BenchmarkWatch/files=10/Service-2 \t 5\t 200000000 ns/op\n" +
		"BenchmarkWatch/files=10/Host-2    \t 5\t 101000000 ns/op\n" +
		"BenchmarkWatch/files=10/Idle-2    \t 5\t 0.2500 %cpu\nPASS\n") {
		f.report(s, 3*time.Second)
	}
	assert.Equal(t, s.markdown(), `|  | Measured |
|---|---|
| A step in a service, 10 files | 200 ms |
| A host step, 10 files | 101 ms |
| Idle, 10 files | 0.25 % of a core |

|  | Target | Measured |  |
|---|---|---|---|
| A step in a service, 10 files: speed against Compose | at least 20 × | 15.00 × | **missed** |
| A step in a service, 10 files | at most 250 ms | 200.00 ms | met |
| A host step, 10 files | at most 100 ms | 101.00 ms | **missed** |
| Idle, 10 files | at most 1 % | 0.25 % | met |

Runs of each: 5.
`)
}

func TestSpliceReplacesOnlyItsOwnPlace(t *testing.T) {
	page, err := splice("a\n<!-- bench:x -->\nold\n<!-- /bench:x -->\nb\n", "x", "new\n")
	assert.NilError(t, err)
	assert.Equal(t, page, "a\n<!-- bench:x -->\n\nnew\n\n<!-- /bench:x -->\nb\n")
	_, err = splice("<!-- bench:x -->\nall the rest\n", "x", "new\n")
	assert.ErrorContains(t, err, "add <!-- bench:x --> and <!-- /bench:x -->")
}

func TestManualHasAPlaceForEveryTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	assert.NilError(t, err)
	for _, w := range append(workloads(), workload{name: "machine"}) {
		_, err := splice(string(page), w.name, "")
		assert.Check(t, err)
	}
}
