// Package schema holds, as CUE, the definition of a cuebox spec and the built-in profiles.
// Specs are checked against these very files.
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
