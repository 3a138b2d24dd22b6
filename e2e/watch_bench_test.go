package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const benchedProfiles = `profiles: host: validate: steps: test: run: ["true"]
profiles: service: {
	provision: compose: services: box: {image: "busybox", command: ["sleep", "10000"]}
	validate: steps: test: {service: "box", run: ["true"]}
}`

// BenchmarkWatch times the way from a save to its verdict, debounce included, and what waiting for one costs.
func BenchmarkWatch(b *testing.B) {
	for _, files := range []int{10, 50_000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			scratch := b.TempDir()
			fillBenchedRepository(b, filepath.Join(scratch, "repo"), files)
			b.Run("Service", func(b *testing.B) {
				engines := slices.DeleteFunc(testbed.Engines(b), func(e testbed.Engine) bool { return e.Rootless })
				if len(engines) == 0 {
					testbed.Missing(b, "an engine that can reach a private folder")
				}
				startBenchedWatch(b, scratch, engines[0].Env(), "-p", "service", "--runner", engines[0].Kind).saves(b)
			})
			host := startBenchedWatch(b, scratch, nil, "-p", "host")
			b.Run("Host", host.saves)
			b.Run("Idle", host.idles)
		})
	}
}

func fillBenchedRepository(b *testing.B, repo string, files int) {
	for n := range files {
		dir := filepath.Join(repo, "src", strconv.Itoa(n/1000), strconv.Itoa(n/50))
		if n%50 == 0 {
			assert.NilError(b, os.MkdirAll(dir, 0o755))
		}
		assert.NilError(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".txt")), nil, 0o644))
	}
	assert.NilError(b, os.WriteFile(filepath.Join(repo, "cuebox.cue"), []byte(benchedProfiles), 0o644))
}

// benchedWatch reads verdicts straight from a pipe, so that no polling adds to the figures.
type benchedWatch struct {
	cmd      *exec.Cmd
	verdicts *bufio.Scanner
}

func startBenchedWatch(b *testing.B, scratch string, env []string, args ...string) *benchedWatch {
	program, err := plainBinary()
	assert.NilError(b, err)
	cmd := exec.CommandContext(b.Context(), program, append([]string{"watch", "--json"}, args...)...)
	cmd.Dir, cmd.Env = filepath.Join(scratch, "repo"), slices.Concat(os.Environ(), env, []string{"CUEBOX_STATE_DIR=" + filepath.Join(scratch, "state")})
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, patience
	stdout, err := cmd.StdoutPipe()
	assert.NilError(b, err)
	assert.NilError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	w := &benchedWatch{cmd, bufio.NewScanner(stdout)}
	w.passes(b)
	return w
}

func (w *benchedWatch) passes(b *testing.B) {
	defer time.AfterFunc(patience, func() { _ = w.cmd.Cancel() }).Stop()
	assert.Assert(b, w.verdicts.Scan(), "watch mode has ended")
	assert.Assert(b, cmp.Contains(w.verdicts.Text(), `"format":1,"verdict":"passed"`))
}

func (w *benchedWatch) saves(b *testing.B) {
	file, err := os.OpenFile(filepath.Join(w.cmd.Dir, "src", "0", "0", "0.txt"), os.O_WRONLY|os.O_APPEND, 0)
	assert.NilError(b, err)
	defer file.Close()
	for b.Loop() {
		_, err := file.WriteString("one more line\n")
		assert.NilError(b, err)
		w.passes(b)
	}
}

func (w *benchedWatch) idles(b *testing.B) {
	before := w.processorTime(b)
	for b.Loop() {
		time.Sleep(400 * time.Millisecond)
	}
	b.ReportMetric(100*(w.processorTime(b)-before).Seconds()/b.Elapsed().Seconds(), "%cpu")
	b.ReportMetric(0, "ns/op")
}

// processorTime adds up what the scheduler has given to each thread.
func (w *benchedWatch) processorTime(b *testing.B) (total time.Duration) {
	for _, file := range glob(fmt.Sprintf("/proc/%d/task/*/schedstat", w.cmd.Process.Pid)) {
		text, err := os.ReadFile(file)
		assert.NilError(b, err)
		nanoseconds, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		assert.NilError(b, err)
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		testbed.Missing(b, "the scheduler's statistics in /proc")
	}
	return total
}
