// Package schema holds the definition of a cuebox spec and the built-in profiles.
//
// The CUE files are the only source. [Spec] reads the definition into plain
// types, which lets a spec be checked in linear time with one clear message for
// each mistake, and [JSON] restates it for editors.
package schema

import _ "embed" // for the CUE files

var (
	//go:embed schema.cue
	definitions string
	//go:embed builtin.cue
	builtins string
)

// CUE returns the text of the schema. Its root is #Spec.
func CUE() string { return definitions }

// Builtins returns the CUE text of the built-in profiles, under the field "builtins".
func Builtins() string { return builtins }
