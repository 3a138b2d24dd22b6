package cuefile

import (
	"cmp"
	"slices"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// order knows the order in which fields are written. Steps run in that order, and CUE
// has its own: what a comprehension yields comes first, wherever the comprehension stands.
type order struct {
	files map[string]int
	// loops maps a field with a computed name to the loop that yields it.
	loops map[token.Pos]token.Pos
}

// newOrder takes the files in the order that their fields count in.
func newOrder(files []*ast.File) order {
	o := order{files: map[string]int{}, loops: map[token.Pos]token.Pos{}}
	for i, file := range files {
		o.files[file.Filename] = i
		o.findLoops(file, token.NoPos)
	}
	return o
}

func (o order) findLoops(root ast.Node, loop token.Pos) {
	ast.Walk(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Comprehension:
			if !loop.IsValid() && slices.ContainsFunc(node.Clauses, func(c ast.Clause) bool { _, ok := c.(*ast.ForClause); return ok }) {
				o.findLoops(node.Value, node.Pos())
				return false
			}
		case *ast.Field:
			switch node.Label.(type) {
			case *ast.ParenExpr, *ast.Interpolation:
				if loop.IsValid() {
					// The loop is spent on this field: within it, fields stand on their own again.
					o.loops[node.Pos()] = loop
					o.findLoops(node.Value, token.NoPos)
					return false
				}
			}
		}
		return true
	}, nil)
}

// compare orders two fields. Those of one loop are equal, and keep the order that it yields them in.
func (o order) compare(a, b token.Pos) int {
	a, b = cmp.Or(o.loops[a], a), cmp.Or(o.loops[b], b)
	return cmp.Or(cmp.Compare(o.files[a.Filename()], o.files[b.Filename()]), cmp.Compare(a.Offset(), b.Offset()))
}

// firstWritten returns where a field is first written by name. For one that is
// written twice or matches a pattern, CUE's own answer is any of those places.
func (o order) firstWritten(value cue.Value) token.Pos {
	if field, ok := value.Source().(*ast.Field); ok {
		return field.Pos()
	}
	var places []token.Pos
	_, parts := value.Expr()
	for _, part := range parts {
		if field, ok := part.Source().(*ast.Field); ok {
			if _, isPattern := field.Label.(*ast.ListLit); !isPattern {
				places = append(places, field.Pos())
			}
		}
	}
	if len(places) == 0 {
		return value.Pos()
	}
	return slices.MinFunc(places, o.compare)
}
