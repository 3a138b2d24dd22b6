package spec

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/spec/internal/shape"
)

// element returns the type of the things in a map or list, or else the type itself.
func element(t *shape.Type) *shape.Type {
	for t.Elem != nil {
		t = t.Elem
	}
	return t
}

func TestEveryFieldIsDecoded(t *testing.T) {
	var walk func(from *shape.Type, into reflect.Type)
	walk = func(from *shape.Type, into reflect.Type) {
		for into.Kind() == reflect.Slice || into.Kind() == reflect.Pointer {
			into = into.Elem()
		}
		for _, field := range element(from).Fields {
			if slices.Contains([]string{"extends", "services", "shell", "exit"}, field.Name) {
				continue
			}
			index := fieldIndex(into, field.Name)
			assert.Assert(t, index != nil, "%s has no field for %q", into, field.Name)
			walk(field.Type, into.FieldByIndex(index).Type)
		}
	}
	walk(shape.Profile(), reflect.TypeFor[Profile]())
}

// TestReferenceMatchesSchema compares the rows "| `FIELD` | TYPE | DEFAULT |" of the manual with the schema.
func TestReferenceMatchesSchema(t *testing.T) {
	page, err := os.ReadFile("../docs/spec.md")
	assert.NilError(t, err)
	_, reference, _ := strings.Cut(string(page), "\n## Fields\n")
	reference, _, _ = strings.Cut(reference, "\n## ")
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|([^|]*)\\| ?(?:`([^`]*)`)?").FindAllStringSubmatch(reference, -1) {
		documented[row[1]] = row[3] + " of" + row[2]
	}

	var walk func(prefix string, from *shape.Type)
	seen := map[string]bool{}
	walk = func(prefix string, from *shape.Type) {
		for _, field := range from.Fields {
			path := prefix + field.Name
			switch inner := element(field.Type); {
			case field.Name == "steps":
				walk("STAGE.steps.NAME.", inner)
			case inner.Kind == shape.Struct && field.Type.Kind == shape.Map:
				walk(path+".NAME.", inner)
			case inner.Kind == shape.Struct:
				walk(path+".", inner)
			default:
				seen[path] = true
				assert.Check(t, strings.HasPrefix(documented[path], field.Type.Default+" of"), "%s, with the default %q, is not documented", path, field.Type.Default)
				for _, value := range inner.Enum {
					assert.Check(t, strings.Contains(documented[path], "`"+value+"`"), "the value %s of %s is not documented", value, path)
				}
			}
		}
	}
	walk("", shape.Profile())
	for path := range documented {
		assert.Check(t, seen[path], "%s is documented, but not in the schema", path)
	}
}
