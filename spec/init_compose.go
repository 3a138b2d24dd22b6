package spec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/cuefile"
	"github.com/cuebox/cuebox/spec/internal/source"
)

func initFromCompose(ctx context.Context, root source.Root, environ []string) (string, error) {
	loader := compose.NewLoader(root, environ)
	request := compose.Request{Name: ProjectSymbol, Discover: true}
	stack, err := loader.Load(ctx, request)
	if err != nil {
		return "", err
	}
	// A test service often sits in a Compose profile, to keep it out of `up`.
	if request.Enable = slices.DeleteFunc(slices.Clone(stack.Disabled), func(name string) bool { return !testLike.MatchString(name) }); len(request.Enable) > 0 {
		if wider, err := loader.Load(ctx, request); err == nil && testSteps(wider.Project) != "" {
			stack = wider
		}
	}
	steps := testSteps(stack.Project)
	if steps == "" {
		steps = stackSteps(stack)
	}
	return fmt.Sprintf(`// Check this file with "cuebox check", and run it with "cuebox run".
profiles: e2e: {
	// Starts the services of %s, and removes them afterwards.
	extends: "compose-e2e"

	// Runs that need the file's host ports take turns. With the next line they go side
	// by side on free ports, which steps find in $CUEBOX_ADDR_<SERVICE>_<PORT>.
	// provision: compose: ports: "ephemeral"

	%s}
`, stack.Files[0], steps), nil
}

func testSteps(project *types.Project) string {
	var steps []string
	for _, name := range suites(project) {
		steps = append(steps, fmt.Sprintf("validate: steps: %s: {service: %q, fresh: true}\n", stepLabel(project, "run-"+name), name))
	}
	if len(steps) == 0 {
		return ""
	}
	return "// Runs the service's own command once the rest is ready. Its exit code is the verdict.\n" + strings.Join(steps, "")
}

// stackSteps checks a stack of which nothing is known, without counting on any tool in its images.
func stackSteps(stack compose.Result) string {
	const most = 3
	var probes, checks []string
	for _, name := range stack.Project.ServiceNames() {
		service := stack.Project.Services[name]
		if service.GetScale() == 0 || isJob(stack.Project, name) {
			continue
		}
		if command := healthCommand(service, stack.Variables); command != nil && len(checks) < most {
			checks = append(checks, fmt.Sprintf("validate: steps: %s: {service: %q, run: %s}\n",
				stepLabel(stack.Project, name+"-is-healthy"), name, cuefile.List(command)))
		}
		if service.HealthCheck == nil && len(service.Ports) > 0 && service.Ports[0].Protocol == "tcp" {
			probes = append(probes, fmt.Sprintf("provision: ready: %s: tcp: \"%s:%d\"\n", cuefile.Label(name), name, service.Ports[0].Target))
		}
	}
	var text string
	if len(probes) > 0 {
		text = "// Without a health check, a service is ready when its port accepts a connection.\n" + strings.Join(probes, "") + "\n"
	}
	if len(checks) > 0 {
		return text + "// These only repeat health checks. Put your own tests here.\n" + strings.Join(checks, "")
	}
	return text + "// This only shows that the stack stays up: a service that dies meanwhile fails the run.\n// Put your own tests here.\n" +
		fmt.Sprintf("validate: steps: %s: {run: \"sleep 2\"%s}\n", stepLabel(stack.Project, "stays-up"), hostShell())
}

func isJob(project *types.Project, name string) bool {
	for _, service := range project.Services {
		if service.DependsOn[name].Condition == types.ServiceConditionCompletedSuccessfully {
			return true
		}
	}
	return false
}

// healthCommand returns a service's health check, unless a variable's value, perhaps a password, shows in it.
func healthCommand(service types.ServiceConfig, variables []compose.Variable) []string {
	check := service.HealthCheck
	if check == nil || check.Disable || len(check.Test) < 2 {
		return nil
	}
	text := strings.Join(check.Test, " ")
	if slices.ContainsFunc(variables, func(v compose.Variable) bool { return v.Value != "" && strings.Contains(text, v.Value) }) {
		return nil
	}
	if check.Test[0] == "CMD-SHELL" {
		return []string{"/bin/sh", "-c", check.Test[1]}
	}
	return check.Test[1:]
}

// stepLabel returns a label for a step that no service has as its name.
func stepLabel(project *types.Project, name string) string {
	for project.Services[name].Name != "" {
		name += "-step"
	}
	return cuefile.Label(name)
}
