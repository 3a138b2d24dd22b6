package plan

import (
	"slices"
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
	// early holds the steps that builds, services and processes wait for.
	early []string
}

type node struct {
	Operation
	at    place
	edges []edge
	// modelAddresses holds the address variables in what it takes from the Compose file; commandAddresses, those in its command.
	modelAddresses, commandAddresses []string
}

type edge struct {
	to  string
	why reason
	// ended is set if it is enough that the other operation has ended.
	ended bool
}

// reason tells why one operation waits for another, and how the user can undo that, if at all.
type reason struct{ text, remedy string }

var (
	writtenOrder = reason{"steps run in written order", "reorder the steps or set parallel: true"}
	statedNeed   = reason{"its needs say so", "drop a need"}
	earlyStep    = reason{"a step that waits for no service runs before them", "give the early step needs: []"}
	wholeStack   = reason{"a step with an image and no needs waits for everything", "list what the step needs, or write needs: []"}
)

var dependsOn = reason{"it depends on it", "drop a depends_on"}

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

func (g *graph) awaitEarlySteps(n *node) { n.needs(earlyStep, g.early...) }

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
