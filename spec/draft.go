package spec

import (
	"context"
	"reflect"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/shape"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

var stages = []string{"provision", "validate", "teardown"}

// draft is a profile on its way to being checked. Checks read the tree, which
// knows where each value is written and which ones are already found wrong.
type draft struct {
	spec     *Spec
	lineage  lineage
	tree     *tree.Node
	field    string
	profile  *Profile
	problems Problems
	// disabled holds the services that no enabled Compose profile has.
	disabled []string
}

// draft applies the settings, the command and the schema.
func (s *Spec) draft(name string, from lineage) *draft {
	written := from.tree
	for _, set := range s.settings {
		if written.Kind == tree.Map && (set.profile == "" || set.profile == name) {
			written = set.apply(written)
		}
	}
	if written.Kind == tree.Map && s.options.Command != nil {
		written = withCommand(written, *s.options.Command)
	}
	d := &draft{spec: s, lineage: from, field: tree.Join("profiles", name)}
	c := conformer{problems: slices.Clone(from.problems), runners: s.options.Runners, workspace: writtenWorkspace(written)}
	d.tree = c.conform(written, shape.Profile(), d.field)
	d.problems = c.problems
	d.profile = &Profile{
		Name: name, Root: string(s.root), Pos: from.tree.Pos,
		Files: slices.Clone(s.document.files), SpecFiles: s.document.files, Warnings: slices.Clone(s.document.warnings),
	}
	return d
}

func (d *draft) finish(ctx context.Context) (*Profile, error) {
	if !d.checkSize() {
		return nil, d.problems.Err()
	}
	// Without its parent a profile lacks much, and saying so would bury the cause.
	if d.tree.Kind == tree.Invalid || len(d.lineage.problems) > 0 || d.tree.Get("extends").Is(tree.Invalid) {
		return nil, d.problems.Err()
	}
	decode(d.tree, reflect.ValueOf(d.profile).Elem())
	d.profile.Lock = d.spec.lock
	d.loadCompose(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	d.checkFields()
	d.checkNames()
	if len(d.problems) > 0 {
		return nil, d.problems.Err()
	}
	slices.Sort(d.profile.Files)
	d.profile.Files = slices.Compact(d.profile.Files)
	return d.profile, nil
}

// report notes a problem at n, whose path within the profile is field.
func (d *draft) report(n *tree.Node, field, message, fix string) {
	if field != "" {
		field = "." + field
	}
	d.problems = append(d.problems, Problem{Pos: n.Pos, Field: d.field + field, Message: message, Fix: fix})
}

// entry is a named thing in a profile: a step, a process or a probe.
type entry struct {
	*tree.Node
	// field is its path within the profile, and stage its index in stages.
	field string
	stage int
}

func (d *draft) entries(stage int, key string) []entry {
	var entries []entry
	for _, n := range d.tree.Get(stages[stage], key).Fields() {
		entries = append(entries, entry{n, tree.Join(stages[stage]+"."+key, n.Key), stage})
	}
	return entries
}

func (d *draft) processes() []entry { return d.entries(0, "processes") }

func (d *draft) probes() []entry { return d.entries(0, "ready") }

func (d *draft) steps() []entry {
	return slices.Concat(d.entries(0, "steps"), d.entries(1, "steps"), d.entries(2, "steps"))
}
