package suite

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/state"
)

// Times holds how long tests took in an earlier run. It may be nil.
type Times map[origin]time.Duration

// origin is what a report tells of where a test is from. Only cuebox's own name the step.
type origin struct{ step, file, suite, group string }

// timesDocument is the part of `run --json` that tells times. A [History] has the same form.
type timesDocument struct {
	Format int        `json:"format"`
	Runs   []timedRun `json:"runs"`
}

type timedRun struct {
	Profile string      `json:"profile"`
	Tests   []timedTest `json:"tests"`
}

type timedTest struct {
	Step       string `json:"step"`
	File       string `json:"file"`
	DurationMS int64  `json:"duration_ms"`
}

const timesFormat = 1

// ReadTimes reads the times of a profile's tests from a report's folder, its result.json, or a test runner's report.
func ReadTimes(name, profile string) (Times, error) {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		name = filepath.Join(name, "result.json")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(decoded(io.LimitReader(file, maxReport+1)))
	if err != nil {
		return nil, err
	}
	var document timesDocument
	if json.Unmarshal(data, &document) == nil && document.Format != 0 {
		return document.times(name, profile)
	}
	cases, err := NewReader(func(text string) string { return text }).Read(bytes.NewReader(data), int64(len(data)))
	if errors.Is(err, errFormat) {
		return nil, fmt.Errorf("%s is neither a whole result.json, JUnit XML nor the output of `go test -json`", name)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	times := Times{}
	for _, c := range cases {
		times[origin{file: c.File, suite: c.Suite, group: c.group}] += c.Duration
	}
	return times, nil
}

func (d timesDocument) times(name, profile string) (Times, error) {
	if d.Format != timesFormat {
		return nil, fmt.Errorf("%s has format %d, and this cuebox reads format %d; use the version that wrote it", name, d.Format, timesFormat)
	}
	// Another profile's times are better than none.
	hasOwn := slices.ContainsFunc(d.Runs, func(run timedRun) bool { return run.Profile == profile })
	times := Times{}
	for _, run := range d.Runs {
		for _, test := range run.Tests {
			if run.Profile == profile || !hasOwn {
				times[origin{step: test.Step, file: test.File}] += duration(float64(test.DurationMS) / 1000)
			}
		}
	}
	return times, nil
}

// of returns a time for each of a step's files. One that is not known is taken to be like the others.
func (t Times) of(files []string, step string, tracer *Tracer) map[string]time.Duration {
	known := map[string]time.Duration{}
	for from, took := range t {
		if from.step == "" || from.step == step {
			known[tracer.find(from.file, from.suite, from.group)] += took
		}
	}
	delete(known, "")
	var total time.Duration
	for _, took := range known {
		total += took
	}
	times := make(map[string]time.Duration, len(files))
	for _, file := range files {
		took, ok := known[file]
		if !ok {
			took = total / time.Duration(max(len(known), 1))
		}
		times[file] = max(took, time.Millisecond)
	}
	return times
}

func (t Times) sorted() []timedTest {
	var tests []timedTest
	for _, from := range slices.SortedFunc(maps.Keys(t), func(a, b origin) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.file, b.file), cmp.Compare(a.suite, b.suite), cmp.Compare(a.group, b.group))
	}) {
		tests = append(tests, timedTest{Step: from.step, File: cmp.Or(from.file, from.suite), DurationMS: t[from].Milliseconds()})
	}
	return tests
}

// Digest covers all that decides how files are dealt out.
func (t Times) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, map[origin]time.Duration(t))))
}

// History is the file that remembers how long one profile's test files took on this machine.
type History string

// historyLife is how long one is kept after its last run.
const historyLife = 90 * 24 * time.Hour

// HistoryOf returns the history of a profile of the repository at dir.
func HistoryOf(store state.Store, dir, profile string) History {
	key := sha256.Sum256([]byte(dir + "\x00" + profile))
	return History(filepath.Join(store.Root, "cache", "timings", fmt.Sprintf("%x.json", key[:16])))
}

// Times returns nothing for a history that cannot be read.
func (h History) Times() Times {
	times, _ := ReadTimes(string(h), "")
	return times
}

// Add notes the times of the files that a run has run, and forgets those that are gone.
func (h History) Add(result event.Result) error {
	if len(result.Files) == 0 || len(result.Tests) == 0 {
		return nil
	}
	now, earlier, times := Times{}, h.Times(), Times{}
	for _, test := range result.Tests {
		now[origin{step: test.Step, file: test.File}] += test.Duration
	}
	for _, files := range result.Files {
		for _, file := range files.All {
			from := origin{step: files.Step, file: path.Clean(file)}
			if took, ran := now[from]; ran {
				times[from] = took
			} else if took, known := earlier[from]; known {
				times[from] = took
			}
		}
	}
	data, err := json.Marshal(timesDocument{Format: timesFormat, Runs: []timedRun{{Profile: result.Profile, Tests: times.sorted()}}})
	dir := filepath.Dir(string(h))
	if err := cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	others, _ := os.ReadDir(dir) // what stays goes another time
	for _, other := range others {
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > historyLife {
			_ = os.Remove(filepath.Join(dir, other.Name()))
		}
	}
	return state.WriteFile(string(h), data, false)
}
