package spec

import (
	"fmt"
	"slices"

	"github.com/cuebox/cuebox/spec/internal/scaffold"
)

// warnOfUnheardSuites names the suites that start with the stack, and that the profile says nothing of.
// A run could end, and pass, before they fail.
func (n *namespace) warnOfUnheardSuites() {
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
