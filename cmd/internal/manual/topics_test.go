package manual

import (
	"testing"

	"gotest.tools/v3/assert"
)

func TestNoTermIsExplainedTwice(t *testing.T) {
	for _, topic := range topics() {
		seen := map[string]bool{}
		for _, entry := range topic.entries {
			assert.Check(t, !seen[entry.Term], "%s: %s", topic.title, entry.Term)
			seen[entry.Term] = true
		}
	}
}
