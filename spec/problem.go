package spec

import "github.com/cuebox/cuebox/spec/internal/source"

// Position is a place in a user's file: File, Line and Column. File is relative to the
// repository's root if it lies inside, or names a flag such as "--set"; Line is then zero.
// Its String method gives "file:line:column".
type Position = source.Position

// Problem is one mistake in what the user wrote: its Pos, its Field (a dotted path such
// as "profiles.e2e.validate.steps.api.timeout"), a Message and, where one is known, a Fix.
// Runaway is set if an evaluation was given up on and still runs; see [Load].
// Its String method gives all that a user needs to read.
type Problem = source.Problem

// Problems is the error for a spec that cannot be run as it is written: a slice of
// every [Problem] found. Its Err method returns it sorted, or nil if it is empty.
type Problems = source.Problems //nolint:errname // also a plain list, as of warnings

// Suggest returns a [Problem]'s Fix for an unknown name: the nearest of the known ones, or else all of them.
//
// Deprecated: It is exported for the engine.
func Suggest(name string, known []string) string { return source.Suggest(name, known) }
