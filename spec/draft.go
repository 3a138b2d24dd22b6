package spec

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/cuebox/cuebox/schema"
	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

const (
	maxSteps    = 5000
	commandStep = "command"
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
	c := conformer{problems: slices.Clone(from.problems)}
	d.tree = c.conform(written, schema.Profile(), d.field)
	d.problems = c.problems
	d.profile = &Profile{
		Name: name, Root: string(s.root), Pos: from.tree.Pos,
		Files: slices.Clone(s.document.files), SpecFiles: s.document.files, Warnings: slices.Clone(s.document.warnings),
	}
	return d
}

// withCommand replaces the validate steps, and drops teardown's needs of them.
func withCommand(profile *tree.Node, command Run) *tree.Node {
	pos := Position{File: "-- COMMAND"}
	text := func(value string) *tree.Node { return &tree.Node{Kind: tree.String, Pos: pos, Text: value} }
	run := text(command.Script)
	if command.Script == "" {
		run = &tree.Node{Kind: tree.List, Pos: pos}
		for _, arg := range command.Args {
			run.Children = append(run.Children, text(arg))
		}
	}
	replaced := profile.Get("validate", "steps")
	for _, step := range profile.Get("teardown", "steps").Fields() {
		if needs := step.Get("needs"); needs.Is(tree.List) {
			kept := *needs
			kept.Children = slices.DeleteFunc(slices.Clone(needs.Children), func(need *tree.Node) bool { return replaced.Get(need.Text) != nil })
			profile = tree.Merge(profile, tree.Nest(tree.Nest(&kept, "needs").Named(step.Key, step.Pos), "teardown", "steps", step.Key))
		}
	}
	step := tree.Merge(tree.Nest(run, "run"), tree.Nest(text(cmp.Or(command.Shell, "sh")), "shell"))
	profile = tree.Merge(profile, tree.Nest(&tree.Node{Pos: pos}, "validate", "steps"))
	return tree.Merge(profile, tree.Nest(step, "validate", "steps", commandStep))
}

func (d *draft) finish(ctx context.Context) (*Profile, error) {
	if count := len(d.steps()); count > maxSteps {
		d.report(d.tree, "", fmt.Sprintf("the profile has %d steps, and the limit is %d", count, maxSteps), "split it into several profiles")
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

// loadCompose completes the profile's Compose. Its Project stays nil if it cannot be loaded.
func (d *draft) loadCompose(ctx context.Context) {
	written, c := d.tree.Get("provision", "compose"), d.profile.Provision.Compose
	if c == nil || slices.ContainsFunc([]string{"files", "env_files", "profiles", "services"}, func(key string) bool { return written.Get(key).HoldsInvalid() }) {
		return
	}
	request := compose.Request{
		Pos: cmp.Or(written.Pos, d.tree.Get("extends").Position(), d.tree.Pos), Field: d.field + ".provision.compose",
		Files: written.Get("files").Items(), EnvFiles: written.Get("env_files").Items(), Overlay: written.Get("services"),
		Discover: written.Get("files") == nil && (written.Get("services") == nil || d.lineage.builtin == composeBuiltin),
		Profiles: written.Get("profiles").Items(), Enable: d.namedServices(),
		Env: d.profile.Env, Secrets: map[string]string{}, Name: ProjectSymbol,
	}
	for _, secret := range d.profile.Secrets {
		request.Secrets[secret.Name] = SecretSymbol(secret.Name)
	}
	loaded, err := d.spec.compose.Load(ctx, request)
	if err != nil {
		d.problems.Add(request.Pos, request.Field, err)
		return
	}
	c.Project, c.Positions, c.Profiles = loaded.Project, loaded.Positions, loaded.Profiles
	c.Files, c.EnvFiles = loaded.Files, loaded.EnvFiles
	for _, variable := range loaded.Variables {
		c.Variables = append(c.Variables, Variable(variable))
	}
	d.concealSecrets()
	d.disabled = loaded.Disabled
	d.profile.Files = append(d.profile.Files, loaded.Read...)
	d.profile.Warnings = append(d.profile.Warnings, loaded.Warnings...)
}

// namedServices returns the names that, if they are services, enable their Compose profiles.
func (d *draft) namedServices() []string {
	names := slices.Clone(d.profile.Provision.Compose.Up)
	for _, e := range slices.Concat(d.steps(), d.processes()) {
		for _, name := range slices.Concat(e.Get("service").Strings(), e.Get("needs").Strings()) {
			names = append(names, name.Text)
		}
	}
	return names
}
