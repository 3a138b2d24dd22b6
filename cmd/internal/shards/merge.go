package shards

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/engine/event"
)

const sameInputs = "Run every shard on the same commit, with the same arguments and the same --timings."

// Merge joins the reports in dirs. If they are not one whole set of shards, that is the one result, and it is refused.
func Merge(dirs []string) []event.Result {
	var (
		shards   []shard
		mistakes []event.Failure
	)
	for _, dir := range dirs {
		s, err := read(dir)
		if err != nil {
			mistakes = append(mistakes, event.Failure{Message: err.Error(), Fix: "Give the folders that `cuebox run --shard I/N --report DIR` wrote, whole."})
		}
		shards = append(shards, s)
	}
	if len(mistakes) == 0 {
		slices.SortStableFunc(shards, func(a, b shard) int { return cmp.Compare(a.manifest.Index, b.manifest.Index) })
		mistakes = checkSet(shards)
	}
	var results []event.Result
	if len(mistakes) == 0 {
		results, mistakes = join(shards)
	}
	if len(mistakes) > 0 {
		return []event.Result{{Verdict: event.Error, Cause: event.CauseProject, Refused: true, Failures: mistakes}}
	}
	return results
}

// checkSet looks for shards that are doubled, missing, or from another command.
func checkSet(shards []shard) (mistakes []event.Failure) {
	mistake := func(fix, format string, args ...any) {
		mistakes = append(mistakes, event.Failure{Message: fmt.Sprintf(format, args...), Fix: fix})
	}
	first, present := shards[0], map[int]bool{}
	for i, s := range shards {
		switch m := s.manifest; {
		case m.Count != first.manifest.Count:
			mistake(sameInputs, "%s is one of %d shards, and %s one of %d", s.dir, m.Count, first.dir, first.manifest.Count)
		case present[m.Index]:
			mistake("Give each shard once.", "shard %d/%d appears twice: in %s and in %s", m.Index, m.Count, shards[i-1].dir, s.dir)
		case !slices.Equal(m.All, first.manifest.All):
			mistake(sameInputs, "%s was made from different inputs than %s: its folders or profiles differ", s.dir, first.dir)
		case !maps.Equal(m.Inputs, first.manifest.Inputs):
			mistake(sameInputs, "%s was made from different inputs than %s: the project's files differ", s.dir, first.dir)
		}
		present[s.manifest.Index] = true
	}
	var missing []string
	for index := 1; index <= first.manifest.Count && len(missing) <= mostNamed; index++ {
		if !present[index] {
			missing = append(missing, strconv.Itoa(index))
		}
	}
	if len(missing) > 0 {
		mistake("Its job may have ended before it wrote a report. Run it again.", "a shard is missing: %s of %d", some(missing), first.manifest.Count)
	}
	return mistakes
}

func join(shards []shard) (results []event.Result, mistakes []event.Failure) {
	mistake := func(format string, args ...any) {
		mistakes = append(mistakes, event.Failure{Message: fmt.Sprintf(format, args...), Fix: sameInputs})
	}
	for _, name := range shards[0].manifest.All {
		var parts []event.Result
		for _, s := range shards {
			i := slices.IndexFunc(s.manifest.Runs, func(run Run) bool { return run.Name == name })
			if i < 0 {
				continue
			}
			parts = append(parts, s.results[i])
			if s.results[i].Digest != parts[0].Digest {
				mistake("%s was made from different inputs than the shards before it: the plan of %s differs", s.dir, parts[0].Profile)
			}
		}
		if len(parts) == 0 {
			mistake("the profile %q of %s ran in no shard", name.Profile, name.Dir)
			continue
		}
		joined := event.Join(parts)
		for _, files := range joined.Files {
			nowhere, twice := coverage(files)
			switch {
			case len(nowhere) > 0 && joined.Verdict == event.Passed:
				mistake("of the test files of step %s, %d ran in no shard: %s", files.Step, len(nowhere), some(nowhere))
			case len(nowhere) > 0: // A shard that failed early has said why.
				joined.Warnings = append(joined.Warnings, fmt.Sprintf("of the test files of step %s, %d have no result: %s", files.Step, len(nowhere), some(nowhere)))
			case len(twice) > 0:
				mistake("of the test files of step %s, %d ran in several shards: %s", files.Step, len(twice), some(twice))
			}
		}
		results = append(results, joined)
	}
	return results, mistakes
}

func coverage(files event.StepFiles) (nowhere, twice []string) {
	runs := map[string]int{}
	for _, file := range files.Ran {
		runs[file]++
	}
	for _, file := range files.All {
		if runs[file] == 0 {
			nowhere = append(nowhere, file)
		} else if runs[file] > 1 {
			twice = append(twice, file)
		}
	}
	return nowhere, twice
}

// mostNamed is how many shards or files a message names.
const mostNamed = 10

func some(names []string) string {
	if len(names) > mostNamed {
		return strings.Join(names[:mostNamed], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
