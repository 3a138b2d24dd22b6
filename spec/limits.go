package spec

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

const (
	maxProfiles = 10_000
	maxSteps    = 5000
	// maxExtends is the longest chain of profiles that extend each other.
	maxExtends = 100
	// maxCommand leaves room for the environment within the 1 MiB that macOS gives a new process.
	maxCommand = 512 << 10
	// maxAlternatives bounds the patterns that the braces of one glob stand for.
	maxAlternatives = 10_000
	// maxSecret is the most that Linux lets a variable hold.
	maxSecret = 128 << 10
)

// checkSize refuses profiles that are too many or, with what each inherits, too large.
func (s *Spec) checkSize() error {
	refuse := func(message string) error {
		return Problems{{Pos: Position{File: s.File()}, Message: message, Fix: "split it into several specs"}}
	}
	if len(s.names) > maxProfiles {
		return refuse(fmt.Sprintf("the spec has %d profiles, and the limit is %d", len(s.names), maxProfiles))
	}
	sizes := map[*tree.Node]tree.Size{}
	for _, profile := range s.profiles {
		sizes[profile] = profile.Size()
	}
	limit := tree.Size{Values: 2_000_000, Bytes: 64 << 20}
	var total tree.Size
	for _, name := range s.names {
		chain := map[*tree.Node]bool{} // A cycle is reported later, with its profile.
		for p := s.profiles[name]; p != nil && !chain[p]; p = s.profiles[p.Get("extends").Value()] {
			if len(chain) > maxExtends {
				return Problems{{
					Pos: s.profiles[name].Pos, Field: tree.Join("profiles", name) + ".extends",
					Message: fmt.Sprintf("the chain of extends is longer than the limit of %d", maxExtends), Fix: "extend one shared profile directly",
				}}
			}
			chain[p], total = true, total.Plus(sizes[p])
		}
	}
	if total.Exceeds(limit) {
		return refuse(fmt.Sprintf("with what they extend, the profiles are beyond the limit of %s", limit))
	}
	return nil
}

// checkSize reports whether the profile is within the limits.
func (d *draft) checkSize() bool {
	before := len(d.problems)
	if count := len(d.steps()); count > maxSteps {
		d.report(d.tree, "", fmt.Sprintf("the profile has %d steps, and the limit is %d", count, maxSteps), "split it into several profiles")
	}
	for _, entries := range [][]entry{d.steps(), d.processes(), d.probes()} {
		for _, e := range entries {
			if run := e.Get("run"); run.Size().Bytes > maxCommand {
				message := fmt.Sprintf("the command is longer than the limit of %d KiB", maxCommand>>10)
				d.report(run, e.field+".run", message, "put it in a file, and run that")
			}
		}
	}
	return len(d.problems) == before
}

var innerBraces = regexp.MustCompile(`\{[^{}]*\}`)

// checkAlternatives refuses a glob such as {a,b}{a,b}..., whose cost doubles with each pair of braces.
func checkAlternatives(glob string) error {
	alternatives := 1
	for innerBraces.MatchString(glob) && alternatives <= maxAlternatives {
		glob = innerBraces.ReplaceAllStringFunc(glob, func(braces string) string {
			alternatives = min(alternatives*max(strings.Count(braces, ",")+1, 2), maxAlternatives+1)
			return ""
		})
	}
	if alternatives > maxAlternatives {
		return fmt.Errorf("the braces of the glob multiply out beyond the limit of %d patterns", maxAlternatives)
	}
	return nil
}
