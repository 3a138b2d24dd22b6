package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/spec"
)

// assignments returns NAME=value pairs, sorted by name.
func assignments(env map[string]string) []string {
	var pairs []string
	for _, name := range sortedKeys(env) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

// composeAssignments is like assignments, with a name alone for a variable that has no value.
func composeAssignments(env types.MappingWithEquals) []string {
	var pairs []string
	for _, name := range sortedKeys(env) {
		if value := env[name]; value != nil {
			name += "=" + *value
		}
		pairs = append(pairs, name)
	}
	return pairs
}

func (p *planner) describeEnvironment() {
	plan := &p.plan
	plan.Env = assignments(p.profile.Env)
	plan.PassEnv = slices.Compact(slices.Sorted(slices.Values(p.profile.PassEnv)))
	for _, secret := range p.profile.Secrets {
		plan.Secrets = append(plan.Secrets, Secret{Name: secret.Name, Env: secret.Env, File: secret.File})
	}
	slices.SortFunc(plan.Secrets, func(a, b Secret) int { return cmp.Compare(a.Name, b.Name) })
	if compose := p.profile.Provision.Compose; compose != nil {
		plan.ComposeEnv = p.composeEnv(compose)
	}
	plan.Variables = p.variables()
}

// composeEnv points a compose program at the stack. For a service that is in no
// file, such a program falls back on the project's name and the containers' labels.
func (p *planner) composeEnv(compose *spec.Compose) []string {
	paths := func(files []string, separator string) string {
		lowered := make([]string, len(files))
		for i, file := range files {
			lowered[i] = sandboxPath(p.profile.Root, file)
		}
		return strings.Join(lowered, separator)
	}
	const separator = ";" // the default differs between systems
	env := []string{"COMPOSE_PROJECT_NAME=" + Project}
	if len(compose.Files) > 0 {
		env = append(env, "COMPOSE_FILE="+paths(compose.Files, separator), "COMPOSE_PATH_SEPARATOR="+separator)
	}
	if len(compose.EnvFiles) > 0 {
		env = append(env, "COMPOSE_ENV_FILES="+paths(compose.EnvFiles, ","))
	}
	if len(compose.Profiles) > 0 {
		env = append(env, "COMPOSE_PROFILES="+strings.Join(slices.Sorted(slices.Values(compose.Profiles)), ","))
	}
	return env
}

// variables lists what comes from outside: what is passed on, what is interpolated, and the secrets.
func (p *planner) variables() []Variable {
	byName := map[string]Variable{}
	for _, name := range p.facts.CallerVariables {
		_, overridden := p.profile.Env[name]
		if !overridden && rules.Passes(p.profile.PassEnv, name) {
			byName[name] = Variable{Name: name, Source: "caller"}
		}
	}
	for _, variable := range valueOf(p.profile.Provision.Compose).Variables {
		byName[variable.Name] = Variable(variable)
	}
	for _, secret := range p.plan.Secrets {
		byName[secret.Name] = Variable{Name: secret.Name, Source: "secret"}
	}
	var variables []Variable
	for _, name := range sortedKeys(byName) {
		variables = append(variables, byName[name])
	}
	return variables
}
