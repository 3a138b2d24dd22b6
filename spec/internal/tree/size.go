package tree

import (
	"fmt"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// Limits on one file, with aliases and references expanded.
const (
	MaxValues = 500_000
	MaxBytes  = 16 << 20
	MaxDepth  = 100
)

// Size is an amount of values, and of text in them and their keys.
type Size struct{ Values, Bytes int64 }

// Plus returns the sum.
func (s Size) Plus(other Size) Size { return Size{s.Values + other.Values, s.Bytes + other.Bytes} }

// Exceeds reports whether either amount is beyond the limit's.
func (s Size) Exceeds(limit Size) bool { return s.Values > limit.Values || s.Bytes > limit.Bytes }

func (s Size) String() string {
	return fmt.Sprintf("%d values or %d MiB of text", s.Values, s.Bytes>>20)
}

// Size measures a value with all that it holds.
func (n *Node) Size() Size {
	if n == nil {
		return Size{}
	}
	size := Size{1, int64(len(n.Key) + len(n.Text))}
	for _, child := range n.Children {
		size = size.Plus(child.Size())
	}
	return size
}

// TooLarge is the problem of a file that goes beyond MaxValues, MaxBytes or MaxDepth.
func TooLarge(pos source.Position) source.Problem {
	return source.Problem{
		Pos:     pos,
		Message: fmt.Sprintf("the file expands beyond the limit of %d values, %d MiB of text or %d levels", MaxValues, MaxBytes>>20, MaxDepth),
		Fix:     "look for aliases or references that repeat each other",
	}
}
