package cuefile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/token"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

type converter struct {
	root     source.Root // empty for CUE that is not in a file
	fallback source.Position
	order    order
	names    map[string]string // of files, as they are shown

	size         tree.Size
	tooLarge     bool
	foundInvalid bool
}

func (c *converter) position(pos token.Pos, otherwise source.Position) source.Position {
	if c.root == "" || !pos.IsValid() || pos.Filename() == "" {
		return otherwise
	}
	at := pos.Position()
	if at.Filename == "--input" {
		return source.Position{File: at.Filename}
	}
	if c.names == nil {
		c.names = map[string]string{}
	}
	if c.names[at.Filename] == "" {
		c.names[at.Filename] = c.root.Name(at.Filename)
	}
	return source.Position{File: c.names[at.Filename], Line: at.Line, Column: at.Column}
}

func (c *converter) convert(written cue.Value, key string, pos source.Position, depth int) *tree.Node {
	n := &tree.Node{Key: key, Pos: pos}
	c.size = c.size.Plus(tree.Size{Values: 1, Bytes: int64(len(key))})
	if c.size.Exceeds(tree.Size{Values: tree.MaxValues, Bytes: tree.MaxBytes}) || depth > tree.MaxDepth {
		c.tooLarge = true
	}
	if c.tooLarge {
		return n
	}
	value, _ := written.Default()
	var err error
	switch value.Kind() {
	case cue.NullKind:
	case cue.StringKind:
		n.Kind = tree.String
		n.Text, err = value.String()
		c.size.Bytes += int64(len(n.Text))
		c.tooLarge = c.size.Bytes > tree.MaxBytes
	case cue.BoolKind:
		n.Kind, n.Text = tree.Bool, fmt.Sprint(value)
	case cue.IntKind, cue.FloatKind:
		n.Kind, n.Text = tree.Number, numberText(value)
	case cue.BytesKind:
		err = source.Problems{{Pos: n.Pos, Message: "single quotes make bytes in CUE", Fix: "write a string in double quotes"}}
	case cue.ListKind:
		err = c.convertItems(n, value, depth+1)
	default:
		// A struct with a faulty field is itself an error, but still lists its fields.
		err = c.convertFields(n, value, depth+1)
	}
	if err != nil {
		c.foundInvalid = true
		return &tree.Node{Kind: tree.Invalid, Key: key, Pos: pos, Problems: c.problems(err, n.Pos, false)}
	}
	return n
}

func (c *converter) convertItems(n *tree.Node, value cue.Value, depth int) error {
	n.Kind = tree.List
	items, err := value.List()
	for err == nil && items.Next() {
		n.Children = append(n.Children, c.convert(items.Value(), "", c.position(items.Value().Pos(), n.Pos), depth))
	}
	return err
}

func (c *converter) convertFields(n *tree.Node, value cue.Value, depth int) error {
	n.Kind = tree.Map
	fields, err := c.fields(value, n.Key)
	for _, f := range fields {
		key, pos := f.selector.Unquoted(), c.position(f.pos, n.Pos)
		child := c.convert(f.value, key, pos, depth)
		if f.selector.ConstraintType() == cue.RequiredConstraint {
			child = &tree.Node{Kind: tree.Invalid, Key: key, Pos: pos, Problems: source.Problems{{Pos: pos, Message: "the field is required but has no value"}}}
		}
		n.Children = append(n.Children, child)
	}
	switch {
	case err == nil && (value.Kind() == cue.StructKind || n.HoldsInvalid()):
		return nil
	case value.Err() != nil:
		return value.Err()
	}
	return source.Problems{{
		Pos:     n.Pos,
		Message: declaration(value) + " is not one value",
		Fix:     "write a value, or mark a default with *",
	}}
}

type field struct {
	selector cue.Selector
	value    cue.Value
	pos      token.Pos
}

// fields lists the fields of the struct under key.
func (c *converter) fields(value cue.Value, key string) ([]field, error) {
	var fields []field
	all, err := value.Fields(cue.Optional(true))
	for err == nil && all.Next() {
		f := field{all.Selector(), all.Value(), all.Value().Pos()}
		if f.selector.LabelType() != cue.StringLabel {
			return nil, errors.New("not a struct")
		}
		// The exact place costs another evaluation, which only what bears a name in a plan is worth.
		if key == "steps" || key == "processes" || key == "ready" {
			f.pos = c.order.firstWritten(f.value)
		}
		if f.selector.ConstraintType() != cue.OptionalConstraint {
			fields = append(fields, f)
		}
	}
	if key == "steps" {
		slices.SortStableFunc(fields, func(a, b field) int { return c.order.compare(a.pos, b.pos) })
	}
	return fields, err
}

// numberText keeps a number's written form, unless only CUE would understand it.
func numberText(value cue.Value) string {
	if lit, ok := valueSyntax(value).(*ast.BasicLit); ok {
		if _, err := strconv.ParseFloat(lit.Value, 64); err == nil {
			return lit.Value
		}
		if _, err := strconv.ParseInt(lit.Value, 0, 64); err == nil {
			return lit.Value
		}
	}
	return fmt.Sprint(value)
}

func valueSyntax(value cue.Value) ast.Node {
	if field, ok := value.Source().(*ast.Field); ok {
		return field.Value
	}
	return value.Source()
}

// declaration shows a type or constraint on one line.
func declaration(value cue.Value) string {
	text := fmt.Sprint(value)
	if syntax := valueSyntax(value); syntax != nil {
		if written, err := format.Node(syntax); err == nil {
			text = string(written)
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

// problems restates CUE's errors. The many errors of a disjunction that fails become one.
func (c *converter) problems(err error, at source.Position, withField bool) source.Problems {
	if problems, ok := errors.AsType[source.Problems](err); ok {
		return problems
	}
	var problems source.Problems
	var disjunctions []string
	for _, e := range cueerrors.Errors(err) {
		path := strings.Join(e.Path(), ".")
		if slices.ContainsFunc(disjunctions, func(outer string) bool { return strings.HasPrefix(path+".", outer+".") }) {
			continue
		}
		problem := c.problem(e, at)
		if strings.Contains(problem.Message, "empty disjunction") {
			disjunctions = append(disjunctions, path)
			problem.Message = "the value is not one that the spec allows here"
		}
		if withField {
			problem.Field = path
		}
		problems = append(problems, problem)
	}
	return source.Sorted(problems)
}

func (c *converter) problem(e cueerrors.Error, at source.Position) source.Problem {
	message := strings.TrimPrefix(cueerrors.String(e), strings.Join(e.Path(), ".")+": ")
	problem := source.Problem{Pos: at, Message: message}
	var others []string
	for i, pos := range cueerrors.Positions(e) {
		place := c.position(pos, at)
		if i == 0 {
			problem.Pos = place
		} else if place.Line != problem.Pos.Line || place.File != problem.Pos.File {
			others = append(others, place.String())
		}
	}
	switch {
	case strings.HasPrefix(message, "reference ") && strings.HasSuffix(message, " not found"):
		problem.Fix = "if it is meant as text, put it in double quotes"
	case strings.HasPrefix(message, "missing ','"), strings.HasPrefix(message, "expected label"):
		problem.Fix = `a name that holds "-" or "." needs double quotes, as does all text`
	case strings.Contains(message, "escape sequence"):
		problem.Fix = `double the backslash, or write a raw string: #"..."#`
	case len(others) > 0:
		problem.Fix = "see also " + source.List(others)
	}
	return problem
}
