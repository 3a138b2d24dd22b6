package keys

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"
)

// AllPaths returns every key of compose-go's project, down to those that are not carried out.
func AllPaths() []string {
	var paths []string
	var walk func(path string, t reflect.Type)
	walk = func(path string, t reflect.Type) {
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(path, t.Elem())
		case reflect.Struct:
			for _, field := range fields(t) {
				key := join(path, field.key)
				paths = append(paths, canonical(key))
				if Lookup(key).Treatment == Carried {
					walk(key, t.FieldByIndex(field.index).Type)
				}
			}
		}
	}
	walk("", reflect.TypeFor[types.Project]())
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Without returns a copy of project in which a key is nowhere set.
func Without(project *types.Project, target string) *types.Project {
	var without func(path string, value reflect.Value) reflect.Value
	without = func(path string, value reflect.Value) reflect.Value {
		out := reflect.New(value.Type()).Elem()
		switch kind := value.Kind(); {
		case canonical(path) == target || value.IsZero():
		case kind == reflect.Pointer:
			out.Set(without(path, value.Elem()).Addr())
		case kind == reflect.Slice:
			out.Set(reflect.MakeSlice(value.Type(), 0, 0))
			for _, element := range value.Seq2() {
				out.Set(reflect.Append(out, without(path, element)))
			}
		case kind == reflect.Map:
			out.Set(reflect.MakeMap(value.Type()))
			for key, element := range value.Seq2() {
				out.SetMapIndex(key, without(path, element))
			}
		case kind == reflect.Struct:
			out.Set(value)
			for _, field := range fields(value.Type()) {
				out.FieldByIndex(field.index).Set(without(join(path, field.key), value.FieldByIndex(field.index)))
			}
		default:
			out.Set(value)
		}
		return out
	}
	return without("", reflect.ValueOf(project)).Interface().(*types.Project)
}

func TestEveryKeyHasARuleAndEveryRuleAKey(t *testing.T) {
	assert.DeepEqual(t, slices.Sorted(maps.Keys(rulesByPath())), AllPaths())
}

func TestReviewFindsNestedKeysOnce(t *testing.T) {
	var service types.ServiceConfig
	service.Image = "nginx"
	service.Ports = []types.ServicePortConfig{{Mode: "ingress", Name: "a"}, {Mode: "ingress", Name: "b"}}
	service.Networks = map[string]*types.ServiceNetworkConfig{"default": nil, "back": {InterfaceName: "eth7"}}
	assert.DeepEqual(t, Review("services", service), []Finding{
		{"networks.interface_name", Lookup("services.networks.interface_name")},
		{"ports.name", Lookup("services.ports.name")},
	})
}

func TestAKeyWithoutARuleIsRefused(t *testing.T) {
	service := struct {
		Teleport bool `yaml:"teleport"`
	}{true}
	assert.DeepEqual(t, Review("services", service), []Finding{{"teleport", Rule{Treatment: Refused, Why: unknownKey}}})
}

// TestManual keeps the tables at the end of the manual's page in step; -update rewrites them.
func TestManual(t *testing.T) {
	const page, marker = "../../../../docs/compose.md", "<!-- The rest is generated: go test ./engine/plan/internal/keys -update -->\n"
	text, err := os.ReadFile(page)
	assert.NilError(t, err)
	prose, _, found := strings.Cut(string(text), marker)
	assert.Assert(t, found)
	want := prose + marker + carriedTable() + reasonTable("No bearing", NoBearing) + reasonTable("Refused", Refused)
	if golden.FlagUpdate() {
		assert.NilError(t, os.WriteFile(page, []byte(want), 0o644))
		return
	}
	assert.Equal(t, string(text), want)
}

func carriedTable() string {
	var parents []string
	keys := map[string]string{}
	for _, rule := range rules {
		if rule.Treatment == Carried {
			if keys[rule.Parent] == "" {
				parents = append(parents, rule.Parent)
			}
			keys[rule.Parent] += " " + rule.Keys
		}
	}
	var table strings.Builder
	table.WriteString("\n### Carried out\n\n| Under | Keys |\n|---|---|\n")
	for _, parent := range parents {
		fmt.Fprintf(&table, "| %s | %s |\n", parentCell(parent), keyCell(keys[parent]))
	}
	table.WriteString("\nSome keys share their rules, in all three tables:\n\n| Keys under | Are treated like those under |\n|---|---|\n")
	for _, same := range sameKeys {
		fmt.Fprintf(&table, "| `%s` | `%s` |\n", same.parent, same.as)
	}
	return table.String()
}

func reasonTable(heading string, treatment Treatment) string {
	var table strings.Builder
	table.WriteString("\n### " + heading + "\n\n| Under | Keys | Why |\n|---|---|---|\n")
	for _, rule := range rules {
		if rule.Treatment == treatment {
			fmt.Fprintf(&table, "| %s | %s | %s |\n", parentCell(rule.Parent), keyCell(rule.Keys), rule.Why)
		}
	}
	return table.String()
}

func parentCell(parent string) string {
	if parent == "" {
		return "the top level"
	}
	return "`" + parent + "`"
}

func keyCell(keys string) string { return "`" + strings.Join(strings.Fields(keys), "`, `") + "`" }
