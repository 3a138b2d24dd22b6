package e2e

import (
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

// corpusStride thins the corpus out, unless CUEBOX_TEST_WHOLE_CORPUS is set.
const corpusStride = 3

// notCompared holds what marks a line of runnable.tsv as unfit, and why.
var notCompared = map[string]string{
	"bind-mount":        "it mounts a host path",
	"file-not-exported": "it mounts a host path",
	"external-":         "it uses what is not its own",
	"ipc=container":     "it uses what is not its own",
	"TestUpWaitTimeout": "its service takes two minutes to be found unhealthy",
	"TestStartInterval": "Compose refuses start_interval before Docker 25, while cuebox runs health checks itself",
}

// fixtureVariables are those that the fixtures ask for.
var fixtureVariables = []string{
	"SECRET=hush", "MY_SECRET=quiet", "SOMEVAR=a b", "HOOK_VERSION=v1", "PINNED_PLATFORM=linux", "SUBNET=198.51.100.0/24",
}

// TestSameAsCompose starts a project with Docker Compose and with cuebox, and compares what the containers got.
func TestSameAsCompose(t *testing.T) {
	t.Parallel()
	compare := func(t *testing.T, name, file string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, "docker"), "")
			assert.NilError(t, os.CopyFS(f.repo, os.DirFS(filepath.Dir(file))))
			f.env = append(f.env, fixtureVariables...)
			f.compareWithCompose(filepath.Base(file))
		})
	}
	compare(t, "everything", "testdata/differential/compose.yaml")
	t.Run("corpus", func(t *testing.T) {
		t.Parallel()
		for i, file := range runnableFixtures(t) {
			if i%corpusStride == 0 || os.Getenv("CUEBOX_TEST_WHOLE_CORPUS") != "" {
				compare(t, filepath.Base(filepath.Dir(file))+"-"+filepath.Base(file), file)
			}
		}
	})
}

// runnableFixtures returns the corpus's files that are fit to run, each text once.
func runnableFixtures(t *testing.T) []string {
	corpus := testbed.Corpus(t)
	list, err := os.ReadFile(filepath.Join(corpus, "runnable.tsv"))
	assert.NilError(t, err)
	var files []string
	seen := map[string]bool{}
	for line := range strings.Lines(string(list)) {
		name, _, _ := strings.Cut(line, "\t")
		file := filepath.Join(corpus, name)
		text, err := os.ReadFile(file)
		assert.NilError(t, err)
		unfit := slices.ContainsFunc(slices.Collect(maps.Keys(notCompared)), func(mark string) bool { return strings.Contains(line, mark) })
		if !unfit && !seen[string(text)] {
			files, seen[string(text)] = append(files, file), true
		}
	}
	assert.Assert(t, len(files) > 0)
	return files
}

func (f *fixture) compareWithCompose(file string) {
	want, compose := f.underCompose(file)
	run := f.start("run", "-f", file, "--keep", "--", "true")
	status := run.wait()
	got := map[string]outfit{}
	for _, id := range f.sandboxes() {
		defer f.run(0, "down", id)
		got = f.settled("cuebox-" + id)
	}
	for name, theirs := range want {
		theirs.spellRangesIn(got[name])
	}
	both := "Compose:\n" + compose.output() + "cuebox:\n" + run.output()
	failing := slices.ContainsFunc(slices.Collect(maps.Values(want)), func(o outfit) bool { return o.Outcome.ExitCode != 0 })
	f.t.Logf("Compose exited with %d and cuebox with %d, with %d and %d containers", compose.wait(), status, len(want), len(got))
	switch {
	case compose.wait() != 0:
		assert.Assert(f.t, status == 2 || status == 3, both)
	case status == 0 || !failing:
		assert.Assert(f.t, is.Equal(status, 0), both)
		assert.DeepEqual(f.t, got, want)
		return
	default:
		assert.Assert(f.t, is.Equal(status, 3), both)
	}
	// After a failure, each has got as far as it happened to.
	for name, ours := range got {
		if theirs, ok := want[name]; ok && ours.Outcome.Status != "created" && theirs.Outcome.Status != "created" {
			assert.Check(f.t, is.DeepEqual(ours, theirs), name)
		}
	}
}

// underCompose returns what the containers of a file got from Compose, which has removed them again.
func (f *fixture) underCompose(file string) (map[string]outfit, *process) {
	project := "peer-" + strings.ToLower(rand.Text()[:10])
	compose := func(args ...string) *process {
		return f.exec(testbed.Tool(f.t, "docker"), append([]string{"compose", "-p", project, "-f", file}, args...)...)
	}
	defer func() {
		if compose("down", "--volumes", "--timeout", "0").wait() != 0 { // as when a pre_stop hook fails
			compose("kill").wait()
			compose("down", "--volumes").wait()
		}
	}()
	up := compose("up", "--detach")
	up.wait()
	return f.settled(project), up
}

// settled waits until every container of a project that is meant to end has done so.
func (f *fixture) settled(project string) (outfits map[string]outfit) {
	eventually(f.t, func() error {
		outfits = f.outfits(project)
		for name, outfit := range outfits {
			if outfit.busy() {
				return errors.New(name + " does not end")
			}
		}
		return nil
	})
	return outfits
}
