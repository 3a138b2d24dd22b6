package spec

import (
	"fmt"
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/spec/internal/scaffold"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// HasTestFiles reports whether a validate step of a profile has tests.files. name is as for [Spec.Profile].
// It reads no Compose file, and leaves mistakes for that to find.
func (s *Spec) HasTestFiles(name string) bool {
	if name == "" && len(s.names) == 1 {
		name = s.names[0]
	}
	if s.profiles[name] == nil {
		return false
	}
	steps := s.draft(name, s.resolve(name)).tree.Get("validate", "steps").Fields()
	return slices.ContainsFunc(steps, func(step *tree.Node) bool { return len(step.Get("tests", "files").Items()) > 0 })
}

// checkTests checks a step's tests.
func (d *draft) checkTests(step entry) {
	if tests := step.Get("tests"); tests != nil && stages[step.stage] != "validate" {
		d.report(tests, step.field+".tests", "only a validate step has tests", "move the step to validate.steps, or remove tests")
	}
	onHost := step.Get("service") == nil && step.Get("image") == nil
	for _, glob := range step.Get("tests", "reports").Items() {
		field := step.field + ".tests.reports"
		tooMany := checkAlternatives(glob.Text)
		switch {
		case !glob.Is(tree.String):
		case tooMany != nil:
			d.report(glob, field, tooMany.Error(), "")
		case !doublestar.ValidatePattern(glob.Text):
			d.report(glob, field, fmt.Sprintf("the glob %q has an unclosed bracket or brace", glob.Text), "")
		case onHost && (path.IsAbs(glob.Text) || (Workspace{}).checkInside(path.Join(step.Get("dir").Value(), glob.Text)) != nil):
			d.report(glob, field, fmt.Sprintf("%q lies outside the workspace, which other runs would share", glob.Text),
				"have the step write its report below its working folder, as in reports/junit.xml")
		}
	}
}

// warnOfUnawaitedSuites names the suites that start with the stack, and that the profile says nothing of.
// A run could end, and pass, before they fail.
func (n *namespace) warnOfUnawaitedSuites() {
	c := n.profile.Provision.Compose
	if c == nil || c.Project == nil || n.spec.options.ProvisionOnly {
		return
	}
	for _, name := range scaffold.Suites(n.spec.root, c.Project) {
		if len(c.Up) == 0 && n.uses[name].Cause != "" && !slices.Contains(n.namedServices(), name) && n.tree.Get("provision", "ready", name) == nil {
			n.profile.Warnings = append(n.profile.Warnings, Problem{
				Pos:     c.Positions["services."+name],
				Message: fmt.Sprintf("service %s looks like a test suite, and nothing waits for its verdict", name),
				Fix:     fmt.Sprintf("run it as a step, {service: %q, fresh: true}, as `cuebox init` does; or name what is to start in provision.compose.up", name),
			})
		}
	}
}
