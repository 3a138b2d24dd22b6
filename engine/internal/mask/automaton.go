package mask

// automaton finds many texts in one pass over a stream (Aho-Corasick). Its
// edges are lists rather than tables, since a key file makes for many states.
type automaton struct {
	first [256]state // the edges of the root, where nearly all time is spent
	nodes []node
}

// state is an index into nodes. It stands for the longest end of the input that begins a text.
type state int32

const root state = 0

type node struct {
	child, sibling state
	// fallback is the state for the next shorter end of the input.
	fallback state
	// matched is the length of the longest text that ends here.
	matched int32
	// open is the length of the longest end of the input that more input could make a text.
	open  int32
	label byte
}

func newAutomaton(texts []string) *automaton {
	a := &automaton{nodes: make([]node, 1)}
	for _, text := range texts {
		a.insert(text)
	}
	a.link()
	return a
}

func (a *automaton) insert(text string) {
	at := root
	for i, c := range []byte(text) {
		next := a.edge(at, c)
		if next == root {
			next = state(len(a.nodes))
			a.nodes = append(a.nodes, node{label: c, sibling: a.nodes[at].child})
			a.nodes[at].child, a.nodes[at].open = next, int32(i)
			if at == root {
				a.first[c] = next
			}
		}
		at = next
	}
	a.nodes[at].matched = int32(len(text))
}

// link sets the fallbacks, shallow states first.
func (a *automaton) link() {
	for queue := []state{root}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for s := a.nodes[parent].child; s != root; s = a.nodes[s].sibling {
			n := &a.nodes[s]
			if parent != root {
				n.fallback = a.step(a.nodes[parent].fallback, n.label)
			}
			n.matched = max(n.matched, a.nodes[n.fallback].matched)
			n.open = max(n.open, a.nodes[n.fallback].open)
			queue = append(queue, s)
		}
	}
}

// edge returns root if there is no such edge.
func (a *automaton) edge(from state, c byte) state {
	s := a.nodes[from].child
	for s != root && a.nodes[s].label != c {
		s = a.nodes[s].sibling
	}
	return s
}

func (a *automaton) step(from state, c byte) state {
	for ; from != root; from = a.nodes[from].fallback {
		if next := a.edge(from, c); next != root {
			return next
		}
	}
	return a.first[c]
}
