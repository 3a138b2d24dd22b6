package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec"
)

// New plans a run of profile. Its error is a [spec.Problems] that holds every mistake found.
//
// Deprecated: It is exported for the engine. Use the engine's Plan, which gathers the facts.
func New(profile *spec.Profile, request Request, facts Facts) (*Plan, error) {
	runner := choose(profile, request, facts)
	lowered := lower(profile, request, facts, runner)
	constrained := constrain(lowered, profile, facts, runner)
	return link(refuseUnmet(constrained, runner), profile)
}

// draft is a plan between two stages. A stage returns a new one, and leaves the one that it is given as it is.
type draft struct {
	// plan lacks its operations and digests.
	plan Plan
	// nodes holds the operations in the order of their making.
	nodes []*node
	// shell stands for the commands that a kept sandbox is given, if they run in a container.
	shell *node
	// services holds those that are started, or that a fresh step runs.
	services  []serviceAccess
	positions positions
	// keep is set if the caller wants the sandbox left running, which the digest does not cover.
	keep bool
	// privateValues holds the values of the private secrets, by name.
	privateValues map[string]string
	found         findings
}

// serviceAccess is what a service takes from the host beyond what its containers show.
type serviceAccess struct {
	name       string
	privileges []privilege
	// watched holds the paths of its develop.watch rules.
	watched []string
	// mountKeys maps the source of a bind to "secrets" or "configs", if it is not written under "volumes".
	mountKeys map[string]string
	// declared holds the fixed TCP host ports of the Compose file, sorted.
	declared []LocalPort
}

type privilege struct {
	at   place
	what string
}

// place is where something is written.
type place struct {
	pos   spec.Position
	field string
}

// profilePlace locates a field of the profile.
func profilePlace(profile *spec.Profile, pos spec.Position, field string) place {
	return place{pos, "profiles." + profile.Name + "." + field}
}

// positions tells where the keys of a Compose project are written.
type positions map[string]spec.Position

// at locates a key of the project, such as "services", "web", "ports".
func (p positions) at(section, name string, key ...string) place {
	owner := section + "." + name
	at := place{pos: p[owner], field: strings.Join(append([]string{owner}, key...), ".")}
	if len(key) > 0 {
		top, _, _ := strings.Cut(key[0], ".")
		if pos, ok := p[owner+"."+top]; ok {
			at.pos = pos
		}
	}
	return at
}

// findings is what the stages have to say. They go on after a mistake, so as to report them all.
// It holds repeats, since replicas and one-offs come across the same things.
type findings struct {
	problems, warnings []spec.Problem
	notes              []Note
}

func (f *findings) clone() findings {
	return findings{slices.Clone(f.problems), slices.Clone(f.warnings), slices.Clone(f.notes)}
}

func (f *findings) refuse(at place, message, fix string) {
	f.problems = append(f.problems, spec.Problem{Pos: at.pos, Field: at.field, Message: message, Fix: fix})
}

func (f *findings) unsupported(at place, why string) {
	f.refuse(at, "cuebox cannot carry this out: "+why, "remove it, or override it in a Compose file that only this profile lists (!reset removes a key)")
}

func (f *findings) warn(at place, message, fix string) {
	f.warnings = append(f.warnings, spec.Problem{Pos: at.pos, Field: at.field, Message: message, Fix: fix})
}

func (f *findings) note(kind NoteKind, at place, format string, args ...any) {
	f.notes = append(f.notes, Note{Kind: kind, Subject: at.field, Text: fmt.Sprintf(format, args...)})
}

func allSteps(profile *spec.Profile) []spec.Step {
	return slices.Concat(profile.Provision.Steps, profile.Validate.Steps, profile.Teardown.Steps)
}

func sortedKeys[M ~map[string]V, V any](m M) []string {
	return slices.Sorted(maps.Keys(m))
}

// valueOf returns what an optional key holds, or zero if it is not written.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
