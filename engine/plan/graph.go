package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const workspaceID = string(KindWorkspace)

func operationID(kind Kind, name string) string {
	if name == "" {
		return string(kind)
	}
	return string(kind) + ":" + name
}

// graph holds operations in the order of their making. An edge may name one that is yet to come.
type graph struct {
	nodes []*node
	byID  map[string]*node
}

type node struct {
	Operation
	at    place
	edges []edge
}

type edge struct {
	to  string
	why reason
	// ended is set if it is enough that the other operation has ended.
	ended bool
}

// reason tells why one operation waits for another, and how the user can undo that, if at all.
type reason struct{ text, remedy string }

func (g *graph) add(op Operation, at place) *node {
	op.ID, op.Pos = operationID(op.Kind, op.Name), at.pos
	n := &node{Operation: op, at: at}
	g.nodes = append(g.nodes, n)
	g.byID[op.ID] = n
	return n
}

// needs makes n wait until others have passed.
func (n *node) needs(why reason, ids ...string) {
	for _, id := range ids {
		n.edges = append(n.edges, edge{to: id, why: why})
	}
}

// follows makes n wait until others have ended.
func (n *node) follows(why reason, ids ...string) {
	for _, id := range ids {
		n.edges = append(n.edges, edge{to: id, why: why, ended: true})
	}
}

// uses makes n wait for what it is made of.
func (n *node) uses(ids ...string) { n.needs(reason{text: "it uses it"}, ids...) }

// waitsFor returns a test of whether an operation waits for target, directly or not.
func (g *graph) waitsFor(target string) func(*node) bool {
	known := map[*node]bool{}
	var reaches func(n *node) bool
	reaches = func(n *node) bool {
		if _, ok := known[n]; !ok && n != nil {
			known[n] = false // ends a cycle
			known[n] = slices.ContainsFunc(n.edges, func(e edge) bool { return e.to == target || reaches(g.byID[e.to]) })
		}
		return known[n]
	}
	return reaches
}

// sortOperations lists each operation after those that it waits for, and reports cycles.
func (p *planner) sortOperations() {
	stages := []Stage{Provision, Validate, Teardown}
	first := []Kind{KindWorkspace, KindPull, KindNetwork, KindVolume, KindBuild, KindCreate}
	rank := func(n *node) int {
		if i := slices.Index(first, n.Kind); i >= 0 {
			return i
		}
		return len(first) + slices.Index(stages, n.Stage)
	}
	nodes := slices.SortedStableFunc(slices.Values(p.graph.nodes), func(a, b *node) int { return cmp.Compare(rank(a), rank(b)) })

	var (
		path  []link
		depth = map[*node]int{} // of the nodes on the path
		done  = map[*node]bool{}
		visit func(n *node)
	)
	visit = func(n *node) {
		if done[n] {
			return
		}
		if start, onPath := depth[n]; onPath {
			p.refuseCycle(path[start:])
			return
		}
		depth[n] = len(path)
		// Stages are barriers, which makes edges between them idle.
		n.edges = slices.DeleteFunc(n.edges, func(e edge) bool {
			other := p.graph.byID[e.to]
			return other == nil || other.Stage != n.Stage
		})
		for _, e := range n.edges {
			path = append(path, link{n, e})
			visit(p.graph.byID[e.to])
			path = path[:len(path)-1]
		}
		done[n] = true
		p.plan.Operations = append(p.plan.Operations, n.withEdges())
	}
	for _, n := range nodes {
		visit(n)
	}
}

func (n *node) withEdges() Operation {
	mustPass := map[string]bool{}
	for _, e := range n.edges {
		mustPass[e.to] = mustPass[e.to] || !e.ended
	}
	op := n.Operation
	for _, id := range sortedKeys(mustPass) {
		if mustPass[id] {
			op.Needs = append(op.Needs, id)
		} else {
			op.After = append(op.After, id)
		}
	}
	return op
}

// link is an edge with the node that it leaves.
type link struct {
	from *node
	edge
}

func (p *planner) refuseCycle(cycle []link) {
	// Begin at a link that the user can undo.
	start := max(0, slices.IndexFunc(cycle, func(l link) bool { return l.why.remedy != "" }))
	cycle = slices.Concat(cycle[start:], cycle[:start])

	chain := []string{cycle[0].from.ID}
	var lines, remedies []string
	for _, l := range cycle {
		chain = append(chain, l.to)
		if l.why.remedy == "" {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s waits for %s: %s", l.from.ID, l.to, l.why.text))
		if !slices.Contains(remedies, l.why.remedy) {
			remedies = append(remedies, l.why.remedy)
		}
	}
	lines = append(lines, "to break the cycle, "+strings.Join(remedies, ", or "))
	p.refuse(cycle[0].from.at, "these wait for each other: "+strings.Join(chain, " -> "), strings.Join(lines, "\n"))
}
