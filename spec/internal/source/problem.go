// Package source reads the files that users write and says what is wrong in them.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Position is a place in a user's file. File is relative to the repository's
// root if it lies inside, or names a flag such as "--set"; Line is then zero.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is one mistake in what the user wrote.
type Problem struct {
	Pos Position `json:"position,omitzero"`
	// Field is a dotted path, such as "profiles.e2e.validate.steps.api.timeout".
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Runaway marks an evaluation that was given up on and still runs, so that the program should end.
	Runaway bool `json:"-"`
}

func (p Problem) String() string {
	var text strings.Builder
	for _, part := range []string{p.Pos.String(), p.Field} {
		if part != "" {
			text.WriteString(part + ": ")
		}
	}
	text.WriteString(p.Message)
	if p.Fix != "" {
		text.WriteString("\n    " + strings.ReplaceAll(p.Fix, "\n", "\n    "))
	}
	return text.String()
}

// Problems is the error for a spec that cannot be run as it is written. It holds every mistake found.
type Problems []Problem //nolint:errname // also a plain list, as of warnings

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Add appends the problems in err, or err as one problem at pos if it holds none.
// Like [Sorted] it is no method, because the methods of [Problems] are public.
func Add(ps *Problems, pos Position, field string, err error) {
	found, ok := errors.AsType[Problems](err)
	if !ok {
		found = Problems{{Message: err.Error()}}
	}
	for _, p := range found {
		if p.Pos.File == "" {
			p.Pos, p.Field = pos, cmp.Or(p.Field, field)
		}
		*ps = append(*ps, p)
	}
}

// Sorted returns the problems in the order of the files, each once.
func Sorted(ps Problems) Problems {
	return slices.Compact(slices.SortedFunc(slices.Values(ps), func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line), cmp.Compare(a.Pos.Column, b.Pos.Column),
			cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	}))
}

// Err returns the problems, sorted, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return Sorted(ps)
}
