package spec

import (
	"cmp"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

const commandStep = "command"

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
