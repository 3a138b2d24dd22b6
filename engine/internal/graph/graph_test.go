package graph_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/engine/internal/graph"
)

func TestEveryNodeRunsOrIsSkippedAsItsEdgesSay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]graph.Node, rapid.IntRange(0, 12).Draw(t, "nodes"))
		fails := make([]bool, len(nodes))
		for i := range nodes {
			nodes[i] = graph.Node{ID: strconv.Itoa(i), Limited: rapid.Bool().Draw(t, "limited")}
			fails[i] = rapid.IntRange(0, 4).Draw(t, "fails") == 0
			for _, before := range nodes[:i] {
				switch rapid.IntRange(0, 5).Draw(t, "edge") {
				case 0:
					nodes[i].Needs = append(nodes[i].Needs, before.ID)
				case 1:
					nodes[i].After = append(nodes[i].After, before.ID)
				}
			}
		}
		limit := rapid.IntRange(1, 3).Draw(t, "limit")

		var (
			mu            sync.Mutex
			ended         = map[string]string{}
			early         []string
			running, most int
		)
		graph.Walk{
			Limit: limit,
			Run: func(_ context.Context, i int) bool {
				mu.Lock()
				for _, id := range slices.Concat(nodes[i].Needs, nodes[i].After) {
					if ended[id] == "" {
						early = append(early, nodes[i].ID)
					}
				}
				if nodes[i].Limited {
					running++
					most = max(most, running)
				}
				mu.Unlock()

				mu.Lock()
				defer mu.Unlock()
				if nodes[i].Limited {
					running--
				}
				ended[nodes[i].ID] += map[bool]string{true: "failed", false: "passed"}[fails[i]]
				return !fails[i]
			},
			Skip: func(i int, _ string) {
				mu.Lock()
				defer mu.Unlock()
				ended[nodes[i].ID] += "skipped"
			},
		}.Over(context.Background(), nodes)

		want := map[string]string{}
		for i, node := range nodes {
			switch {
			case slices.ContainsFunc(node.Needs, func(id string) bool { return want[id] != "passed" }):
				want[node.ID] = "skipped"
			case fails[i]:
				want[node.ID] = "failed"
			default:
				want[node.ID] = "passed"
			}
		}
		assert.DeepEqual(t, ended, want)
		assert.Assert(t, len(early) == 0, "ran too early: %v", early)
		assert.Assert(t, most <= limit)
	})
}

func TestOneAtATimeKeepsTheWrittenOrder(t *testing.T) {
	nodes := []graph.Node{{ID: "a", Limited: true}, {ID: "b", Limited: true, Needs: []string{"a"}}, {ID: "c", Limited: true}}
	var order []string
	graph.Walk{Limit: 1, Run: func(_ context.Context, i int) bool {
		order = append(order, nodes[i].ID)
		return true
	}}.Over(t.Context(), nodes)
	assert.DeepEqual(t, order, []string{"a", "b", "c"})
}

func TestCancellingWaitsForWhatRunsAndSkipsTheRest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	nodes := []graph.Node{{ID: "slow"}, {ID: "cancels"}, {ID: "later", After: []string{"cancels"}}}
	skipped := make(chan struct{})
	slowEnded := false
	graph.Walk{
		Limit: 1,
		Run: func(_ context.Context, i int) bool {
			if nodes[i].ID == "cancels" {
				cancel()
				return true
			}
			<-skipped
			slowEnded = true
			return true
		},
		Skip: func(i int, unmet string) {
			assert.Check(t, nodes[i].ID == "later" && unmet == "")
			close(skipped)
		},
	}.Over(ctx, nodes)
	assert.Assert(t, slowEnded)
}
