// Package shape reads the schema into plain types. That lets a spec be checked
// in linear time, with one clear message for each mistake.
package shape

import (
	"regexp"
	"slices"
)

// Kind is the sort of value that a [Type] admits.
type Kind int

// The kinds of type.
const (
	Any Kind = iota
	String
	Int
	Number
	Bool
	List   // of Elem
	Map    // from Key to Elem
	Struct // of Fields, and no others
	Union  // one of Options, which differ in kind
)

// Type describes the values that a field takes. Types are shared and must not be changed.
type Type struct {
	Kind Kind
	// Enum, if not empty, holds the only values allowed, as text.
	Enum []string
	// Default is the value, as text, of a field that is not written; empty if it has none.
	Default string
	// Pattern is what a string must match, and Want says so in words.
	Pattern *regexp.Regexp
	Want    string
	// Format names a further check of a string: "duration", "limit", "size", "path", "glob" or "artifact".
	Format   string
	Min, Max *float64

	Key, Elem *Type
	Fields    []Field
	Options   []*Type
}

// Field is one field of a struct.
type Field struct {
	Name string
	Doc  string
	Type *Type
	// Required fields must be written. Implied ones exist, with their defaults, even if they are not.
	Required, Implied bool
}

// Field returns the type of the named field of a struct, or nil.
func (t *Type) Field(name string) *Type {
	if i := slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return t.Fields[i].Type
	}
	return nil
}

// FieldNames returns the names of a struct's fields, in written order.
func (t *Type) FieldNames() []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}

// Takes reports whether the type is of that kind, or is a union with an option that is.
func (t *Type) Takes(kind Kind) bool {
	return t.Kind == kind || slices.ContainsFunc(t.Options, func(o *Type) bool { return o.Kind == kind })
}

// Admitting returns a copy of an enumeration that has further values.
func (t *Type) Admitting(values []string) *Type {
	wider := *t
	for _, value := range values {
		if !slices.Contains(wider.Enum, value) {
			wider.Enum = append(slices.Clip(wider.Enum), value)
		}
	}
	return &wider
}
