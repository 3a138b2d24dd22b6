package cuefile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
	"cuelang.org/go/encoding/json"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// withInputs fills in the given inputs, and checks that every input then has a value.
func (c *converter) withInputs(spec cue.Value, pairs []string) (cue.Value, error) {
	path := cue.MakePath(cue.Str("inputs"))
	declared := map[string]cue.Value{}
	fields, err := spec.LookupPath(path).Fields(cue.Optional(true))
	if err != nil && spec.Err() != nil {
		return spec, nil // the fault in the spec itself is the one to report
	}
	for err == nil && fields.Next() {
		declared[fields.Selector().Unquoted()] = fields.Value()
	}

	var problems source.Problems
	given := map[string]cue.Value{}
	for _, pair := range pairs {
		name, value, problem := parseInput(pair, declared)
		if problem != nil {
			problem.Pos = source.Position{File: "--input"}
			problems = append(problems, *problem)
		}
		given[name] = value
	}
	if len(problems) > 0 {
		return spec, problems.Err()
	}
	if len(given) > 0 {
		spec = spec.FillPath(path, given)
	}
	return spec, c.unsetInputs(spec.LookupPath(path)).Err()
}

func parseInput(pair string, declared map[string]cue.Value) (string, cue.Value, *source.Problem) {
	name, text, ok := strings.Cut(pair, "=")
	if !ok {
		return name, cue.Value{}, &source.Problem{Message: fmt.Sprintf("%q has no value", pair), Fix: "write NAME=VALUE"}
	}
	input, ok := declared[name]
	if !ok {
		problem := &source.Problem{Message: fmt.Sprintf("the spec declares no input %q", name)}
		if problem.Fix = source.Suggest(name, slices.Sorted(maps.Keys(declared))); problem.Fix == "" {
			problem.Fix = fmt.Sprintf("declare it in the spec: inputs: %q: string", name)
		}
		return name, cue.Value{}, problem
	}
	ctx := cuecontext.New()
	candidates := []cue.Value{ctx.Encode(text)}
	if expr, err := json.Extract("--input", []byte(text)); err == nil {
		candidates = append(candidates, ctx.BuildExpr(expr))
	}
	for _, value := range candidates {
		if input.Unify(value).Validate() == nil {
			return name, value, nil
		}
	}
	return name, cue.Value{}, &source.Problem{
		Field:   tree.Join("inputs", name),
		Message: fmt.Sprintf("%q is not allowed", text),
		Fix:     "the input is declared as " + declaration(input),
	}
}

func (c *converter) unsetInputs(inputs cue.Value) source.Problems {
	var problems source.Problems
	fields, err := inputs.Fields(cue.Optional(true))
	for err == nil && fields.Next() {
		name, input := fields.Selector().Unquoted(), fields.Value()
		if fields.Selector().ConstraintType() == cue.OptionalConstraint {
			continue
		}
		if value, _ := input.Default(); input.Err() == nil && !value.IsConcrete() || fields.Selector().ConstraintType() == cue.RequiredConstraint {
			problems = append(problems, source.Problem{
				Pos:     c.position(input.Pos(), c.fallback),
				Field:   tree.Join("inputs", name),
				Message: "the input has no value",
				Fix:     fmt.Sprintf("pass --input %s=VALUE, or mark a default with *", name),
			})
		}
	}
	return problems
}
