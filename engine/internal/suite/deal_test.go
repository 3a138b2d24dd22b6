package suite

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/state"
)

func deal(files []string, count int, times Times) (shares [][]string) {
	tracer := NewTracer(files, "")
	for index := range count {
		shares = append(shares, Share{Index: index, Count: count, Times: times}.Of(files, "suite", tracer))
	}
	return shares
}

func TestEveryFileIsDealtOnceAndEvenly(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			files []string
			total time.Duration
		)
		times, count := Times{}, 1+random.IntN(12)
		for i := range []int{3, 200}[seed%2] {
			took := time.Duration(random.ExpFloat64()*float64(time.Second)) + time.Millisecond
			files, total = append(files, fmt.Sprintf("t/%03d.py", i)), total+took
			times[origin{step: "suite", file: files[i]}] = took
		}
		timed, even := deal(files, count, times), deal(files, count, nil)
		for _, shares := range [][][]string{timed, even} {
			assert.DeepEqual(t, slices.Sorted(slices.Values(slices.Concat(shares...))), files)
		}
		for i := range count {
			assert.Assert(t, len(even[i]) <= (len(files)+count-1)/count, "seed %d", seed)
			var load time.Duration
			for _, file := range timed[i] {
				load += times[origin{step: "suite", file: file}]
			}
			assert.Assert(t, len(files) < 200 || load <= total/time.Duration(count)*11/10, "seed %d", seed)
		}
	}
}

func TestTimesComeFromAnyReportHoweverItWasSaved(t *testing.T) {
	const junit = `<testsuite><testcase classname="a" time="4"/><testcase classname="a.X" time="5"/>` + "\n" + `<testcase file="b" time="1"/></testsuite>`
	stored, err := os.ReadFile("testdata/format1/timings.json")
	assert.NilError(t, err)
	for _, form := range slices.Concat(savedForms(t, junit), savedForms(t, string(stored))) {
		name := filepath.Join(t.TempDir(), "timings")
		assert.NilError(t, os.WriteFile(name, []byte(form), 0o644))
		times, err := ReadTimes(name, "e2e")
		assert.NilError(t, err)
		// c is new, and so counts as 5 s.
		assert.DeepEqual(t, deal([]string{"a", "b", "c"}, 2, times), [][]string{{"a"}, {"b", "c"}})
	}
}

func TestHistoryKeepsWhatARunLeftOutAndDropsWhatIsGone(t *testing.T) {
	history := HistoryOf(state.Store{Root: t.TempDir()}, "/src", "e2e")
	add := func(all []string, took time.Duration, ran ...string) {
		result := event.Result{Files: []event.StepFiles{{Step: "suite", All: all}}}
		for _, file := range ran {
			result.Tests = append(result.Tests, event.Test{Step: "suite", File: file, Duration: took})
		}
		assert.NilError(t, history.Add(result))
	}
	add([]string{"a", "b/", "c"}, time.Second, "a", "b", "b", "c")
	add([]string{"a", "b/"}, time.Minute, "a")
	assert.DeepEqual(t, history.Times().sorted(), []timedTest{{"suite", "a", 60_000}, {"suite", "b", 2000}})
}
