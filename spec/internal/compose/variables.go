package compose

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// Variable is a value that a project asked for, and where it came from.
type Variable struct {
	Name   string
	Value  string
	Source string
}

// OfSandbox reports whether a variable gets its value only once a sandbox exists.
func OfSandbox(name string) bool {
	return name == "CUEBOX_SANDBOX_ID" || name == "CUEBOX_WORKSPACE" || strings.HasPrefix(name, "CUEBOX_ADDR_")
}

// variables answers interpolation, and remembers what was asked.
type variables struct {
	values map[string]Variable
	// included holds what the env files of included projects set, for those projects alone.
	included map[string][]Variable
	recorded map[string]Variable
	// uses holds every name that bore on the result, recorded or not.
	uses   map[string]bool
	budget budget
	// excessive is the text whose interpolation used up the budget.
	excessive string
}

func newVariables(request Request, environ []string) *variables {
	v := &variables{values: map[string]Variable{}, recorded: map[string]Variable{}, uses: map[string]bool{}}
	v.included = map[string][]Variable{}
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); name != "" {
			v.values[name] = Variable{name, value, "caller"}
		}
	}
	for name, value := range request.Env {
		v.values[name] = Variable{name, value, "spec"}
	}
	for name, symbol := range request.Secrets {
		v.values[name] = Variable{name, symbol, "secret"}
	}
	v.values["COMPOSE_PROJECT_NAME"] = Variable{"COMPOSE_PROJECT_NAME", request.Name, "sandbox"}
	return v
}

func (v *variables) find(name string) (Variable, bool) {
	v.uses[name] = true
	if OfSandbox(name) {
		return Variable{name, "${" + name + "}", "sandbox"}, true
	}
	if found, ok := v.values[name]; ok {
		return found, true
	}
	if runtime.GOOS == "windows" {
		for other, found := range v.values {
			if strings.EqualFold(other, name) {
				return Variable{name, found.Value, found.Source}, true
			}
		}
	}
	return Variable{Name: name, Source: "unset"}, false
}

// lookup finds and records a variable.
func (v *variables) lookup(name string) (string, bool) {
	found, ok := v.find(name)
	if _, seen := v.recorded[name]; ok || !seen {
		v.recorded[name] = found
	}
	return found.Value, ok
}

// setting returns one of Compose's own variables, and records it only if it is set.
func (v *variables) setting(name string) string {
	found, ok := v.find(name)
	if ok {
		v.recorded[name] = found
	}
	return found.Value
}

// substitute interpolates for compose-go, whose own mapping knows what an included project adds.
func (v *variables) substitute(text string, scope template.Mapping) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	return v.interpolate(text, func(name string) (string, bool) {
		value, ok := v.lookup(name)
		if !ok {
			if value, ok = scope(name); ok {
				v.recordIncluded(name, value)
			}
		}
		return value, ok
	})
}

// interpolate is [template.Substitute] within the budget. It notes the text that takes the project beyond it.
func (v *variables) interpolate(text string, lookup template.Mapping) (result string, err error) {
	if v.budget.spendOnTemplate(text) {
		result, err = template.Substitute(text, v.budget.metered(lookup))
	}
	if v.budget.exceeded() {
		v.excessive = cmp.Or(v.excessive, text)
		return "", tooLarge(source.Position{})
	}
	return result, err
}

func (v *variables) recordIncluded(name, value string) {
	if i := slices.IndexFunc(v.included[name], func(in Variable) bool { return in.Value == value }); i >= 0 {
		v.recorded[name] = v.included[name][i]
	}
}

// preview interpolates without recording, and reports whether every variable was known.
func (v *variables) preview(text string) (result string, complete bool) {
	if !strings.Contains(text, "$") {
		return text, true
	}
	complete = true
	result, err := v.interpolate(text, func(name string) (string, bool) {
		found, ok := v.find(name)
		if !ok && len(v.included[name]) > 0 {
			return v.included[name][0].Value, true
		}
		complete = complete && ok
		return found.Value, ok
	})
	return result, complete && err == nil
}

// mapping returns the variables as compose-go takes them. A map cannot answer
// for every sandbox variable, so those that will be asked for must be named.
func (v *variables) mapping(names []string) types.Mapping {
	mapping := types.Mapping{}
	for name, variable := range v.values {
		if !OfSandbox(name) {
			mapping[name] = variable.Value
		}
	}
	for _, name := range names {
		if found, ok := v.find(name); ok {
			mapping[name] = found.Value
		}
	}
	return mapping
}

func (v *variables) asked() []Variable {
	return slices.SortedFunc(maps.Values(v.recorded), func(a, b Variable) int { return strings.Compare(a.Name, b.Name) })
}
