package spec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/spec"
	"github.com/cuebox/cuebox/spec/internal/shape"
)

// roughly draws values that mostly have the schema's shape, and now and then any other.
func roughly(t *rapid.T, of *shape.Type) any {
	words := rapid.SampledFrom([]string{"a", "b", "compose-e2e", "5s", "http://a:80/", "a:1", "é\n\"", ""})
	kind := of.Kind
	if rapid.IntRange(0, 40).Draw(t, "odd") == 20 {
		kind = shape.Any
	}
	switch kind {
	case shape.Union:
		return roughly(t, rapid.SampledFrom(of.Options).Draw(t, "option"))
	case shape.String:
		if len(of.Enum) > 0 {
			words = rapid.SampledFrom(of.Enum)
		}
		return words.Draw(t, "word")
	case shape.Int, shape.Number:
		return rapid.IntRange(0, 2).Draw(t, "number")
	case shape.Bool:
		return rapid.Bool().Draw(t, "bool")
	case shape.List:
		return []any{roughly(t, of.Elem)}
	case shape.Map:
		return map[string]any{rapid.SampledFrom([]string{"a", "b", "image"}).Draw(t, "key"): roughly(t, of.Elem)}
	case shape.Struct:
		fields := map[string]any{}
		for _, field := range rapid.SliceOfN(rapid.SampledFrom(of.Fields), 0, 4).Draw(t, "fields") {
			fields[field.Name] = roughly(t, field.Type)
		}
		return fields
	}
	return rapid.SampledFrom([]any{nil, "a", 1.5, true, []any{}, []any{nil}, map[string]any{}, map[string]any{"x": nil}}).Draw(t, "anything")
}

// JSON is also YAML and CUE, so one text must mean the same, or have the same mistakes, in all three.
func TestFormatsAgree(t *testing.T) {
	root := repository(t, map[string]string{"compose.yaml": "services: {a: {image: a}}"})
	outcome := func(file string, text []byte) []string {
		assert.NilError(t, os.WriteFile(filepath.Join(root, file), text, 0o644))
		profile, err := load(t, root, "", spec.Options{File: file, ProvisionOnly: true})
		if err == nil {
			return slices.DeleteFunc(flatten("", reflect.ValueOf(profile)), func(line string) bool { return strings.Contains(line, file) })
		}
		problems, ok := errors.AsType[spec.Problems](err)
		assert.Assert(t, ok, "%s: %v", text, err)
		var fields []string
		for _, problem := range problems {
			assert.Assert(t, problem.Pos.File != "", "%s: %v", text, problem)
			fields = append(fields, problem.Field)
		}
		return slices.Sorted(slices.Values(fields))
	}
	profiles := rapid.Custom(func(t *rapid.T) any { return roughly(t, shape.Profile()) })
	for seed := range 150 {
		profile, err := json.Marshal(profiles.Example(seed))
		assert.NilError(t, err)
		text := fmt.Appendf(nil, `{"profiles": {"e2e": %s}}`, profile)
		want := outcome("cuebox.json", text)
		for _, file := range []string{"cuebox.yaml", "cuebox.cue"} {
			got := outcome(file, text)
			assert.Check(t, slices.Equal(got, want), "%s holding %s:\n%q\n%q", file, text, got, want)
		}
	}
}
