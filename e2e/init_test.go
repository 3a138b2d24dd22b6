package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

// TestInitRunsTheCorpus runs what init writes. It must end by itself, and in an error only if the bare Compose file does.
func TestInitRunsTheCorpus(t *testing.T) {
	t.Parallel()
	for i, file := range runnableFixtures(t) {
		if i%(3*corpusStride) != 1 && os.Getenv("CUEBOX_TEST_WHOLE_CORPUS") == "" {
			continue
		}
		t.Run(filepath.Base(filepath.Dir(file))+"-"+filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, engineNamed(t, "docker"), "")
			assert.NilError(t, os.CopyFS(f.repo, os.DirFS(filepath.Dir(file))))
			f.write("compose.yaml", f.read(filepath.Base(file)))
			f.env = append(f.env, fixtureVariables...)
			f.run(0, "init")
			run := f.start("run", "--all", "--set", "constraints.timeout=2m")
			status := run.wait()
			assert.Assert(t, status != 2 && !strings.Contains(run.output(), "timed out"), run.output())
			if status == 3 { // Some services fail by design, and may take a moment to.
				f.run(3, "run", "-f", "compose.yaml", "--", "sleep", "60")
			}
		})
	}
}
