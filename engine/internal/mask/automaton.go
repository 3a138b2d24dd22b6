package mask

// automaton finds many texts in one pass over a stream (Aho-Corasick). Its
// edges are lists rather than tables, since a key file makes for many states.
type automaton struct {
	first [256]state // the edges of the root, where nearly all time is spent
	// pairs says which two bytes can begin a text, so that most input is skipped without a step.
	pairs [256][256]bool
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
	wide  bool // whether the matched text is UTF-16
}

func newAutomaton(texts []form) *automaton {
	a := &automaton{nodes: make([]node, 1)}
	for _, text := range texts {
		a.insert(text)
	}
	a.link()
	a.notePairs()
	return a
}

func (a *automaton) insert(f form) {
	at := root
	for i, c := range []byte(f.text) {
		next := a.edge(at, c)
		if next == root {
			next = state(len(a.nodes))
			a.nodes = append(a.nodes, node{label: c, sibling: a.nodes[at].child})
			a.nodes[at].child = next
			if at == root {
				a.first[c] = next
			}
		}
		a.nodes[at].open = max(a.nodes[at].open, int32(i-f.context))
		at = next
	}
	if length := int32(len(f.text) - f.context); length > a.nodes[at].matched {
		a.nodes[at].matched, a.nodes[at].wide = length, f.wide
	}
}

// notePairs lets a control character follow any first byte, as it may start a colour or wrap a line.
func (a *automaton) notePairs() {
	for first, s := range a.first {
		for second := 0; s != root && second < 256; second++ {
			a.pairs[first][second] = second < ' ' || a.nodes[s].matched > 0 || a.edge(s, byte(second)) != root
		}
	}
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
			if shorter := a.nodes[n.fallback]; shorter.matched > n.matched {
				n.matched, n.wide = shorter.matched, shorter.wide
			}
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
