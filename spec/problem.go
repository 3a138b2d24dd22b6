package spec

import "github.com/cuebox/cuebox/spec/internal/source"

type (
	// Position is a place in a user's file: File, Line and Column. File is relative to the
	// repository's root if it lies inside, or names a flag such as "--set"; Line is then zero.
	Position = source.Position

	// Problem is one mistake in what the user wrote: its Pos, its Field (a dotted path such
	// as "profiles.e2e.validate.steps.api.timeout"), a Message and, where one is known, a Fix.
	Problem = source.Problem

	// Problems is the error for a spec that cannot be run as it is written.
	// It is a slice that holds every [Problem] found.
	Problems = source.Problems //nolint:errname // also a plain list, as of warnings
)
