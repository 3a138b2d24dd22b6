package spec

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
)

var testLike = regexp.MustCompile(`(?i)(^|[-_.])(tests?|tester|e2e|sut|smoke|pytest|cypress|playwright)([-_.]runner)?$`)

// suites returns the services that look like test suites: by their names, and by being no server.
func suites(project *types.Project) []string {
	return slices.DeleteFunc(project.ServiceNames(), func(name string) bool {
		s := project.Services[name]
		runsSomething := s.Build != nil || len(s.Command)+len(s.Entrypoint)+len(s.DependsOn) > 0
		return !testLike.MatchString(name) || !runsSomething || len(s.Ports) > 0 || s.HealthCheck != nil || len(project.GetDependentsForService(s)) > 0
	})
}

// warnOfUnheardSuites names the suites that start with the stack, and that the profile says nothing of.
// A run could end, and pass, before they fail.
func (n *namespace) warnOfUnheardSuites() {
	c := n.profile.Provision.Compose
	if c == nil || c.Project == nil || n.spec.options.ProvisionOnly {
		return
	}
	for _, name := range suites(c.Project) {
		if len(c.Up) == 0 && n.uses[name].Cause != "" && !slices.Contains(n.namedServices(), name) && n.tree.Get("provision", "ready", name) == nil {
			n.profile.Warnings = append(n.profile.Warnings, Problem{
				Pos:     c.Positions["services."+name],
				Message: fmt.Sprintf("service %s looks like a test suite, and nothing waits for its verdict", name),
				Fix:     fmt.Sprintf("run it as a step, {service: %q, fresh: true}, as `cuebox init` does; or name what is to start in provision.compose.up", name),
			})
		}
	}
}
