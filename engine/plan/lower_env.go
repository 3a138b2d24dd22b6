package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/script"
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

// composeEnv points a compose program at the stack. For a service that is in no
// file, such a program falls back on the project's name and the containers' labels.
func composeEnv(profile *spec.Profile) []string {
	compose := profile.Provision.Compose
	if compose == nil {
		return nil
	}
	paths := func(files []string, separator string) string {
		lowered := make([]string, len(files))
		for i, file := range files {
			lowered[i] = sandboxPath(profile, file)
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
func variables(profile *spec.Profile, secrets []Secret, callers []string) (list []Variable) {
	byName := map[string]Variable{}
	for _, name := range callers {
		if _, overridden := profile.Env[name]; !overridden && rules.Passes(profile.PassEnv, name) {
			byName[name] = Variable{Name: name, Source: "caller"}
		}
	}
	for _, variable := range valueOf(profile.Provision.Compose).Variables {
		byName[variable.Name] = Variable(variable)
	}
	for _, secret := range secrets {
		byName[secret.Name] = Variable{Name: secret.Name, Source: "secret"}
	}
	for _, name := range sortedKeys(byName) {
		list = append(list, byName[name])
	}
	return list
}

// listAddresses returns the addresses, sorted by variable. One that could mean two things is left out.
func listAddresses(profile *spec.Profile, st *stack, g *graph, found *findings) (list []Address) {
	byVariable := map[string][]Address{}
	add := func(address Address) {
		address.Variable = spec.AddressVariable(address.Owner, address.Port)
		if same := byVariable[address.Variable]; !slices.Contains(same, address) {
			byVariable[address.Variable] = append(same, address)
		}
	}
	for _, s := range st.used {
		for _, port := range s.ports {
			if port.Protocol == "tcp" {
				add(Address{Owner: s.Name, Container: s.containerName(1), Port: port.Container})
			}
		}
	}
	for _, process := range profile.Provision.Processes {
		add(Address{Owner: process.Name})
	}
	for _, variable := range sortedKeys(byVariable) {
		if same := byVariable[variable]; len(same) == 1 {
			list = append(list, same[0])
		} else {
			found.warn(g.byID[operationID(KindReady, same[1].Owner)].at,
				fmt.Sprintf("%s is not set: it could mean %s or %s", variable, same[0].Owner, same[1].Owner), "rename one of them")
		}
	}
	return list
}

// addressesInModel returns the addresses in what the operation takes from the Compose file.
func addressesInModel(op *Operation) []string {
	model := Operation{Build: op.Build, Create: op.Create, Start: op.Start}
	if op.Step != nil {
		model.Create = op.meaning().Step.OneOff // without the step's own command
	}
	return addressesIn(string(encode(model)))
}

// addressesInCommand includes those that a script reads through a variable of the profile's env.
func addressesInCommand(command *Command, env map[string]string) []string {
	if command == nil {
		return nil
	}
	variables := addressesIn(command.Dir + "\n" + strings.Join(command.Env, "\n"))
	for _, name := range script.Variables(command.Shell, command.Text) {
		switch {
		case slices.ContainsFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }):
		case strings.HasPrefix(name, "CUEBOX_ADDR_"):
			variables = append(variables, name)
		default:
			variables = append(variables, addressesIn(env[name])...)
		}
	}
	return variables
}

var addressSymbol = regexp.MustCompile(`\$\{(CUEBOX_ADDR_\w+)\}`)

func addressesIn(text string) []string {
	var variables []string
	for _, match := range addressSymbol.FindAllStringSubmatch(text, -1) {
		variables = append(variables, match[1])
	}
	return variables
}
