package legacy_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/internal/legacy"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/builtin"
	"github.com/cuebox/cuebox/schema"
)

func TestTheTraitsAreThoseOfTheBuiltInRunners(t *testing.T) {
	// A Connector cannot give a runner that is not made of a host and an engine.
	assert.DeepEqual(t, legacy.Traits(), slices.DeleteFunc(builtin.Traits(), func(traits runners.Traits) bool { return traits.InCluster }))
}

func TestTheSchemaNamesTheBuiltInRunners(t *testing.T) {
	var names []string
	for _, traits := range builtin.Traits() {
		names = append(names, strconv.Quote(traits.Name))
	}
	var listed []string
	for line := range strings.Lines(schema.CUE()) {
		if list, ok := strings.CutPrefix(line, "#Runner:"); ok {
			listed = strings.Split(strings.TrimSpace(list), " | ")
		}
	}
	assert.Check(t, is.DeepEqual(listed, names))
}
