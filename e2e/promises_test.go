package e2e

import (
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/spec"
)

const module = "github.com/cuebox/cuebox/"

// What a release offers, every later one offers too. With -update the list grows; it never shrinks.
func TestPromisesAreKept(t *testing.T) {
	t.Parallel()
	const file = "testdata/promises.txt"
	text, err := os.ReadFile(file)
	assert.NilError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	offered := slices.Concat(goNames(t), commandsAndFlags(t), specFields(t))
	for _, promise := range promised {
		assert.Check(t, slices.Contains(offered, promise), "broken: %s", promise)
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, offered))))
	assert.Check(t, golden.String(strings.Join(all, "\n")+"\n", "promises.txt"), "what is new is a promise too; `just docs` adds it")
}

func commandsAndFlags(t *testing.T) (lines []string) {
	// A test keeps this page in step with the commands.
	for _, section := range strings.Split(pages(t)["../docs/cli.md"], "\n### ")[1:] {
		section, _, _ = strings.Cut(section, "\n## ")
		command, _, _ := strings.Cut(section, "\n")
		lines = append(lines, "command "+command)
		for _, flags := range regexp.MustCompile("(?m)^\\| `(-\\w)?(?:, )?(--[\\w-]+)").FindAllStringSubmatch(section, -1) {
			for _, flag := range flags[1:] {
				lines = append(lines, strings.TrimSpace("command "+command+" "+flag))
			}
		}
	}
	return lines
}

// jsonSchema is the part of a JSON Schema that names fields and values.
type jsonSchema struct {
	Properties           map[string]jsonSchema
	AdditionalProperties json.RawMessage
	Items                *jsonSchema
	AnyOf                []jsonSchema
	Enum                 []json.RawMessage
}

func specFields(t *testing.T) []string {
	text, err := spec.JSONSchema()
	assert.NilError(t, err)
	var root jsonSchema
	assert.NilError(t, json.Unmarshal(text, &root))
	return root.paths("spec ")
}

func (s jsonSchema) paths(prefix string) (lines []string) {
	for name, field := range s.Properties {
		lines = append(append(lines, prefix+name), field.paths(prefix+name+".")...)
	}
	for _, value := range s.Enum {
		lines = append(lines, strings.TrimSuffix(prefix, ".")+" = "+string(value))
	}
	for _, option := range s.AnyOf {
		lines = append(lines, option.paths(prefix)...)
	}
	if s.Items != nil {
		lines = append(lines, s.Items.paths(prefix)...)
	}
	if entry := new(jsonSchema); json.Unmarshal(s.AdditionalProperties, entry) == nil {
		lines = append(lines, entry.paths(prefix+"*.")...)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasSuffix(line, "= null") })
}

// goNames reads the public packages as the compiler has described them.
func goNames(t *testing.T) (lines []string) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}",
		module+"schema", module+"spec", module+"engine/...", module+"runners/...").Output()
	assert.NilError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = export
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		if !strings.HasPrefix(path, module) || strings.Contains(path, "/internal/") || strings.HasPrefix(path, module+"e2e") {
			continue
		}
		pkg, err := packages.Import(path)
		assert.NilError(t, err)
		for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			lines = append(lines, describeObject("go "+strings.TrimPrefix(path, module)+"."+name, pkg.Scope().Lookup(name))...)
		}
	}
	return lines
}

func describeObject(name string, object types.Object) []string {
	if _, isType := object.(*types.TypeName); !isType {
		return []string{name + " " + spell(object.Type())}
	}
	var lines []string
	switch shape := object.Type().Underlying().(type) {
	case *types.Interface:
		// All on one line, since a new method breaks whoever implements it.
		var methods []string
		for method := range shape.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(spell(method.Type()), "func"))
		}
		return []string{name + " interface{" + strings.Join(methods, "; ") + "}"}
	case *types.Struct:
		lines = []string{name + " struct"}
		for i := range shape.NumFields() {
			if field := shape.Field(i); field.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
				lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s.%s %s json:%s", name, field.Name(), spell(field.Type()), key), " json:"))
			}
		}
	default:
		lines = []string{name + " " + spell(shape)}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return lines
}

// spell writes a type without the names of a function's parameters, which may change.
func spell(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var variables []*types.Var
			for variable := range tuple.Variables() {
				variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
			}
			return types.NewTuple(variables...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}
