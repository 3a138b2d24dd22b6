package cuefile

import (
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/literal"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Text writes a map as the fields of a CUE file. Every scalar becomes a string.
func Text(n *tree.Node) string {
	var text strings.Builder
	for _, field := range n.Fields() {
		text.WriteString(Label(field.Key) + ": " + valueText(field) + "\n")
	}
	return text.String()
}

func valueText(n *tree.Node) string {
	switch {
	case n.Kind == tree.Null:
		return "null"
	case n.Kind == tree.Map && len(n.Children) == 1:
		return strings.TrimSuffix(Text(n), "\n")
	case n.Kind == tree.Map:
		return "{\n" + Text(n) + "}"
	case n.Kind == tree.List:
		var items []string
		for _, item := range n.Children {
			items = append(items, item.Text)
		}
		return List(items)
	}
	return Quote(n.Text)
}

// List writes a list of strings.
func List(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Quote writes a string.
func Quote(text string) string {
	return literal.String.WithOptionalTabIndent(1).Quote(text)
}

// Label writes the name of a regular field.
func Label(name string) string {
	if ast.StringLabelNeedsQuoting(name) {
		return literal.Label.Quote(name)
	}
	return name
}
