package shape_test

import (
	"bytes"
	"strings"
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/schema"
	"github.com/cuebox/cuebox/spec/internal/shape"
)

// TestCUEAndJSONSchemaAgree gives the same profiles to CUE itself and to a JSON Schema validator.
func TestCUEAndJSONSchemaAgree(t *testing.T) {
	ctx := cuecontext.New()
	definition := ctx.CompileString(schema.CUE()).LookupPath(cue.ParsePath("#Spec"))
	assert.NilError(t, definition.Err())
	validator := compileJSON(t)

	for profile, valid := range map[string]bool{
		`{}`: true,
		`{"runners": ["wsl2"], "env": {"A": 1, "B": true}, "constraints": {"ttl": "1d12h"}}`: true,
		`{"validate": {"steps": {"a-b.c": {"run": ["sleep", 1], "retries": 100}}}}`:          true,
		`{"provision": {"compose": {"services": {"db": {"image": "postgres"}}}}}`:            true,
		`{"provision": {"ready": {"job": {"exit": 0}}}}`:                                     true,
		`{"provision": {"ready": {"job": {"exit": 1}}}}`:                                     false,
		`{"runner": ["local"]}`:                            false,
		`{"runners": ["lxc"]}`:                             false,
		`{"constraints": {"ttl": "4"}}`:                    false,
		`{"validate": {"steps": {"a b": {"run": "x"}}}}`:   false,
		`{"validate": {"steps": {"a": {"run": {}}}}}`:      false,
		`{"validate": {"steps": {"a": {"retries": 101}}}}`: false,
	} {
		text := `{"profiles": {"e2e": ` + profile + `}}`
		err := definition.Unify(ctx.CompileString(text)).Validate(cue.Concrete(true))
		assert.Check(t, (err == nil) == valid, "CUE on %s: %v", profile, err)
		err = validator.Validate(decode(t, text))
		assert.Check(t, (err == nil) == valid, "JSON Schema on %s: %v", profile, err)
	}
}

func TestJSONSchemaAllowsWhatAChildWrites(t *testing.T) {
	assert.NilError(t, compileJSON(t).Validate(decode(t, `{"$schema": "s.json", "x-anchors": {}, "profiles": {"e2e": {
		"teardown": {"cleanup": null}, "env": {"A": null}, "provision": {"processes": {"web": {"port": 80}}}}}}`)))
}

func compileJSON(t *testing.T) *jsonschema.Schema {
	t.Helper()
	text, err := shape.JSON()
	assert.NilError(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	assert.NilError(t, err)
	compiler := jsonschema.NewCompiler()
	assert.NilError(t, compiler.AddResource("cuebox.json", document))
	compiled, err := compiler.Compile("cuebox.json")
	assert.NilError(t, err)
	return compiled
}

func decode(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	assert.NilError(t, err)
	return value
}
