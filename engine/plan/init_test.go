package plan_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// What init writes for a folder of Compose files that Docker Compose accepts can be planned.
func TestInitPlansTheCorpus(t *testing.T) {
	t.Parallel()
	corpus := testbed.Corpus(t)
	list, err := os.ReadFile(filepath.Join(corpus, "loads.tsv"))
	assert.NilError(t, err)
	seen := map[string]bool{}
	for line := range strings.Lines(string(list)) {
		name, ok := strings.CutSuffix(strings.TrimSpace(line), "\tok")
		dir := filepath.Dir(filepath.Join(corpus, name))
		if !ok || seen[dir] {
			continue
		}
		seen[dir] = true
		proposal, err := spec.Propose(t.Context(), dir, []string{"HOME=" + corpus, "PWD=" + dir}, func(profile *spec.Profile) error {
			_, err := plan.New(profile, plan.Request{}, usual)
			return err
		})
		assert.Check(t, err == nil || strings.Contains(name, "wrong-composefile"), "%s: %v", name, err) // its compose.yaml is invalid
		assert.Check(t, len(proposal.Problems) == 0, "%s: %s", name, proposal.Problems)
	}
	assert.Assert(t, len(seen) > 0)
}
