// Package graph runs the nodes of a dependency graph as early as their edges allow.
package graph

import (
	"context"
	"slices"
)

// Node is one piece of work. Edges to ids outside the graph count as met.
type Node struct {
	ID string
	// Needs must pass before the node runs; After must only have ended.
	Needs, After []string
	// Limited nodes count against [Walk.Limit].
	Limited bool
}

// Walk says how to run a graph, which must have no cycle.
type Walk struct {
	// Limit is how many limited nodes may run at a time. It must be positive.
	Limit int
	// Run does the work of nodes[i] in a goroutine of its own, and reports whether it passed.
	Run func(ctx context.Context, i int) bool
	// Skip is told of a node that will not run, and of the need that did not
	// pass; unmet is empty if the walk was cancelled.
	Skip func(i int, unmet string)
}

// Over calls Run or Skip once for every node, earlier nodes first where there
// is a choice. When ctx ends it starts no more, and waits for those that run.
func (w Walk) Over(ctx context.Context, nodes []Node) {
	type ending struct {
		node   int
		passed bool
	}
	var (
		progress         = newProgress(nodes)
		endings          = make(chan ending)
		queued           []int
		running, limited int
	)
	start := func(i int) {
		running++
		go func() { endings <- ending{i, w.Run(ctx, i)} }()
	}
	for {
		if i, ok := progress.pop(); ok {
			switch unmet := progress.unmet(i); {
			case ctx.Err() != nil:
				w.Skip(i, "")
				progress.end(i, false)
			case unmet != "":
				w.Skip(i, unmet)
				progress.end(i, false)
			case nodes[i].Limited && limited == w.Limit:
				queued = append(queued, i)
			case nodes[i].Limited:
				limited++
				start(i)
			default:
				start(i)
			}
			continue
		}
		if running == 0 {
			return
		}
		ended := <-endings
		running--
		progress.end(ended.node, ended.passed)
		if nodes[ended.node].Limited {
			limited--
			progress.push(queued...)
			queued = queued[:0]
		}
	}
}

// progress tracks which nodes have ended, and which are therefore free to go.
type progress struct {
	nodes      []Node
	dependants [][]int
	waiting    []int
	failed     map[string]bool
	free       []int
}

func newProgress(nodes []Node) *progress {
	p := &progress{nodes: nodes, dependants: make([][]int, len(nodes)), waiting: make([]int, len(nodes)), failed: map[string]bool{}}
	index := make(map[string]int, len(nodes))
	for i, node := range nodes {
		index[node.ID] = i
	}
	for i, node := range nodes {
		for _, id := range slices.Concat(node.Needs, node.After) {
			if before, ok := index[id]; ok {
				p.dependants[before] = append(p.dependants[before], i)
				p.waiting[i]++
			}
		}
		if p.waiting[i] == 0 {
			p.push(i)
		}
	}
	return p
}

func (p *progress) push(nodes ...int) {
	for _, i := range nodes {
		at, _ := slices.BinarySearch(p.free, i)
		p.free = slices.Insert(p.free, at, i)
	}
}

func (p *progress) pop() (int, bool) {
	if len(p.free) == 0 {
		return 0, false
	}
	i := p.free[0]
	p.free = p.free[1:]
	return i, true
}

func (p *progress) end(i int, passed bool) {
	p.failed[p.nodes[i].ID] = !passed
	for _, dependant := range p.dependants[i] {
		if p.waiting[dependant]--; p.waiting[dependant] == 0 {
			p.push(dependant)
		}
	}
}

func (p *progress) unmet(i int) string {
	for _, id := range p.nodes[i].Needs {
		if p.failed[id] {
			return id
		}
	}
	return ""
}
