package rules_test

import (
	"strconv"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/builtin"
	"github.com/cuebox/cuebox/schema"
)

func TestTheTraitsAreThoseOfTheBuiltInRunners(t *testing.T) {
	var want []runners.Traits
	for _, runner := range builtin.Runners(builtin.Options{}) {
		// A Connector cannot give a runner that is not made of a host and an engine.
		if !runner.Traits().InCluster {
			want = append(want, runner.Traits())
		}
	}
	assert.DeepEqual(t, rules.ConnectorRunners(), want)
}

func TestTheSchemaNamesTheBuiltInRunners(t *testing.T) {
	var names []string
	for _, runner := range builtin.Runners(builtin.Options{}) {
		names = append(names, strconv.Quote(runner.Traits().Name))
	}
	var listed []string
	for line := range strings.Lines(schema.CUE()) {
		if list, ok := strings.CutPrefix(line, "#Runner:"); ok {
			listed = strings.Split(strings.TrimSpace(list), " | ")
		}
	}
	assert.Check(t, is.DeepEqual(listed, names))
}
