// Package tree is the common form of CUE, YAML and JSON: ordered values that know where they were written.
package tree

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// Kind is the sort of a value.
type Kind int

// The kinds of value. Invalid stands for one that is written but wrong, so that
// later checks neither use it nor call it missing.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
	Invalid
)

// Node is a value. Nodes are shared, and not changed once they are built.
// The methods that read one accept nil, which stands for a value that is not written.
type Node struct {
	Kind Kind
	// Key is the value's name in the map that holds it. Pos is the key's place, or else the value's.
	Key string
	Pos source.Position
	// Text is a scalar as it was written, without quotes.
	Text string
	// Children are a list's items or a map's fields.
	Children []*Node
	// Tag is Compose's "!reset" or "!override".
	Tag string
	// Implied marks a default, which nobody wrote.
	Implied bool
	// Problems says why a value is Invalid, unless that has been reported.
	Problems source.Problems
}

// Get returns the value at a path of keys, or nil.
func (n *Node) Get(path ...string) *Node {
	for _, key := range path {
		i := slices.IndexFunc(n.Fields(), func(field *Node) bool { return field.Key == key })
		if i < 0 {
			return nil
		}
		n = n.Children[i]
	}
	return n
}

// Is reports whether the value is written and of that kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Fields returns the fields of a map.
func (n *Node) Fields() []*Node {
	if !n.Is(Map) {
		return nil
	}
	return n.Children
}

// Keys returns the keys of a map.
func (n *Node) Keys() []string {
	var keys []string
	for _, field := range n.Fields() {
		keys = append(keys, field.Key)
	}
	return keys
}

// Items returns the items of a list.
func (n *Node) Items() []*Node {
	if !n.Is(List) {
		return nil
	}
	return n.Children
}

// Strings returns the strings in a list, or the value itself if it is one.
func (n *Node) Strings() []*Node {
	if n.Is(String) {
		return []*Node{n}
	}
	return slices.DeleteFunc(slices.Clone(n.Items()), func(item *Node) bool { return item.Kind != String })
}

// Value returns the text of a scalar, or "".
func (n *Node) Value() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// Position returns where the value is written, if it is.
func (n *Node) Position() source.Position {
	if n == nil {
		return source.Position{}
	}
	return n.Pos
}

// True reports whether the value is the boolean true, in any of YAML's spellings.
func (n *Node) True() bool { return n.Is(Bool) && strings.EqualFold(n.Text, "true") }

// HoldsInvalid reports whether the value, or any within it, is invalid.
func (n *Node) HoldsInvalid() bool {
	return n != nil && (n.Kind == Invalid || slices.ContainsFunc(n.Children, (*Node).HoldsInvalid))
}

// Describe names the value in a message.
func (n *Node) Describe() string {
	switch n.Kind {
	case String:
		return fmt.Sprintf("the string %.60q", n.Text)
	case Number:
		return "the number " + n.Text
	case Bool:
		return n.Text
	case List:
		return "a list"
	case Map:
		return "a map"
	}
	return "nothing"
}

// Named returns the value under another key.
func (n *Node) Named(key string, pos source.Position) *Node {
	named := *n
	named.Key, named.Pos = key, pos
	return &named
}

// Nest returns a map that holds value at the path.
func Nest(value *Node, path ...string) *Node {
	for _, key := range slices.Backward(path) {
		value = &Node{Kind: Map, Pos: value.Pos, Children: []*Node{value.Named(key, value.Pos)}}
	}
	return value
}

// Merge lays child over parent: maps merge, and anything else replaces.
// A key keeps the parent's place in the order.
func Merge(parent, child *Node) *Node {
	if !parent.Is(Map) || !child.Is(Map) || child.Tag != "" {
		return child
	}
	merged := *child
	merged.Tag, merged.Children = parent.Tag, slices.Clone(parent.Children)
	if child.Pos.Line == 0 && parent.Pos.Line != 0 {
		merged.Pos = parent.Pos // a line in a file says more than a flag's name
	}
	index := make(map[string]int, len(parent.Children))
	for i, field := range parent.Children {
		index[field.Key] = i
	}
	for _, field := range child.Children {
		if i, ok := index[field.Key]; ok {
			merged.Children[i] = Merge(parent.Children[i], field)
		} else {
			merged.Children = append(merged.Children, field)
		}
	}
	return &merged
}

// Join extends a dotted path by a key.
func Join(path, key string) string {
	if quoted := strconv.Quote(key); key == "" || quoted[1:len(quoted)-1] != key {
		key = quoted
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

func duplicate(first, second *Node) source.Problem {
	return source.Problem{
		Pos:     second.Pos,
		Message: fmt.Sprintf("the key %q is already written on line %d", second.Key, first.Pos.Line),
		Fix:     "merge the two, or rename one",
	}
}

// NoBreakSpaces warns of a command that was pasted from a web page or a chat.
func (n *Node) NoBreakSpaces(field string) source.Problems {
	for _, text := range n.Strings() {
		if strings.ContainsRune(text.Text, '\u00a0') {
			return source.Problems{{
				Pos: text.Pos, Field: field, Message: "it holds a no-break space, which does not separate words", Fix: "type a plain one in its place",
			}}
		}
	}
	return nil
}
