package suite

import (
	"cmp"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/plan"
)

// Share is one of Count equal parts of a run. Index counts from 0.
type Share struct {
	Index, Count int
	Times        Times
}

// Of returns the share's part of a step's files, sorted. It depends on nothing but its arguments and the times.
func (s Share) Of(files []string, step string, tracer *Tracer) []string {
	times := s.Times.of(files, step, tracer)
	longestFirst := slices.SortedFunc(slices.Values(files), func(a, b string) int { return cmp.Or(cmp.Compare(times[b], times[a]), cmp.Compare(a, b)) })
	loads := make([]time.Duration, min(s.Count, len(files)))
	var own []string
	for _, file := range longestFirst {
		lightest := slices.Index(loads, slices.Min(loads))
		loads[lightest] += times[file]
		if lightest == s.Index {
			own = append(own, file)
		}
	}
	slices.Sort(own)
	return own
}

// IsDealt reports whether an operation is a step whose files can be dealt out.
func IsDealt(op plan.Operation) bool {
	return op.Step != nil && len(op.Step.Tests.Files) > 0 && len(op.Step.Arguments) == 0
}

// InEveryShare returns the ids of the steps that are dealt out, and of those that they need. The others run in the first share alone.
func InEveryShare(operations []plan.Operation) map[string]bool {
	everywhere := map[string]bool{}
	for _, op := range slices.Backward(operations) {
		if IsDealt(op) || everywhere[op.ID] {
			everywhere[op.ID] = true
			for _, id := range op.Needs {
				everywhere[id] = true
			}
		}
	}
	return everywhere
}
