// Package toposort orders things that wait for each other. The spec's checks and the planner both find cycles with it.
//
// Deprecated: It is exported for the engine.
package toposort

import "slices"

// Sort lists nodes, and all that their edges lead to, each after its targets and otherwise in the order given.
// An edge that closes a cycle is skipped, and that cycle is returned, ending with the edge.
func Sort[Node comparable, Edge any](nodes []Node, edges func(Node) []Edge, target func(Edge) Node) (sorted []Node, cycles [][]Edge) {
	var (
		path  []Edge
		depth = map[Node]int{} // of the nodes on the path
		done  = map[Node]bool{}
		visit func(Node)
	)
	visit = func(node Node) {
		if done[node] {
			return
		}
		if start, onPath := depth[node]; onPath {
			cycles = append(cycles, slices.Clone(path[start:]))
			return
		}
		depth[node] = len(path)
		for _, edge := range edges(node) {
			path = append(path, edge)
			visit(target(edge))
			path = path[:len(path)-1]
		}
		done[node], sorted = true, append(sorted, node)
	}
	for _, node := range nodes {
		visit(node)
	}
	return sorted, cycles
}
