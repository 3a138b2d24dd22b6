package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/spec/internal/shape"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// conformer checks values against the schema, each on its own, so that no mistake hides another.
type conformer struct {
	problems Problems
	// runners holds further values for #Runner.
	runners []string
	// workspace says how far up paths may lead.
	workspace Workspace
}

// conform returns the value with nulls removed, defaults added and mistakes marked invalid.
func (c *conformer) conform(n *tree.Node, t *shape.Type, field string) *tree.Node {
	if n.Kind == tree.Invalid {
		for _, problem := range n.Problems {
			problem.Field = field
			c.problems = append(c.problems, problem)
		}
		return invalid(n)
	}
	if t == shape.Runner() {
		t = t.Admitting(c.runners)
	}
	match := typeFor(n, t)
	if match == nil {
		return c.reject(n, field, fmt.Sprintf("expected %s, found %s", describe(t), n.Describe()), conversionFix(n, t))
	}
	out := *n
	switch {
	case match.Kind == shape.Struct:
		out.Children = c.structFields(n, match, field)
	case n.Kind == tree.Map:
		out.Children = c.mapFields(n, match, field)
	case n.Kind == tree.List:
		out.Children = make([]*tree.Node, len(n.Children))
		for i, item := range n.Children {
			out.Children[i] = c.conform(item, cmp.Or(match.Elem, match), fmt.Sprintf("%s[%d]", field, i))
		}
	default:
		if message, fix := c.scalarFault(n, match); message != "" {
			return c.reject(n, field, message, fix)
		}
	}
	return &out
}

func (c *conformer) reject(n *tree.Node, field, message, fix string) *tree.Node {
	c.problems = append(c.problems, Problem{Pos: n.Pos, Field: field, Message: message, Fix: fix})
	return invalid(n)
}

func invalid(n *tree.Node) *tree.Node { return &tree.Node{Kind: tree.Invalid, Key: n.Key, Pos: n.Pos} }

func (c *conformer) structFields(n *tree.Node, t *shape.Type, field string) []*tree.Node {
	out := &tree.Node{Kind: tree.Map}
	for _, child := range n.Children {
		switch childType := t.Field(child.Key); {
		case childType == nil:
			c.reject(child, tree.Join(field, child.Key), "unknown field", unknownFieldFix(child.Key, t))
			// What was probably meant must not be reported as missing too.
			if meant := source.Nearest(child.Key, t.FieldNames()); meant != "" && n.Get(meant) == nil {
				out.Children = append(out.Children, invalid(child.Named(meant, child.Pos)))
			}
		case child.Kind != tree.Null:
			out.Children = append(out.Children, c.conform(child, childType, tree.Join(field, child.Key)))
		}
	}
	for _, f := range t.Fields {
		switch {
		case !f.Required && !f.Implied, out.Get(f.Name) != nil:
		case f.Required:
			c.reject(n, field, fmt.Sprintf("the field %q is missing", f.Name), "")
		case f.Type.Kind == shape.Struct:
			out.Children = append(out.Children, c.conform(&tree.Node{Kind: tree.Map, Key: f.Name, Pos: n.Pos}, f.Type, tree.Join(field, f.Name)))
		default:
			out.Children = append(out.Children, &tree.Node{Kind: tree.String, Key: f.Name, Pos: n.Pos, Text: f.Type.Default, Implied: true})
		}
	}
	return out.Children
}

func unknownFieldFix(key string, t *shape.Type) string {
	if source.Nearest(key, t.FieldNames()) == "" {
		var homes []string
		for _, f := range t.Fields {
			if f.Type.Field(key) != nil {
				homes = append(homes, f.Name)
			}
		}
		if len(homes) > 0 {
			return "it belongs under " + strings.Join(homes, " or ")
		}
	}
	return source.Suggest(key, t.FieldNames())
}

func (c *conformer) mapFields(n *tree.Node, t *shape.Type, field string) []*tree.Node {
	elem := cmp.Or(t.Elem, t)
	// Within Compose's own syntax a null means something, so it stays.
	keepNull := elem.Kind == shape.Any || elem.Kind == shape.Map && elem.Elem.Kind == shape.Any
	fields := make([]*tree.Node, 0, len(n.Children))
	for _, child := range n.Children {
		if t.Key != nil {
			c.checkKey(child, t.Key, field)
		}
		if child.Kind != tree.Null {
			fields = append(fields, c.conform(child, elem, tree.Join(field, child.Key)))
		} else if keepNull {
			fields = append(fields, child)
		}
	}
	return fields
}

func (c *conformer) checkKey(n *tree.Node, t *shape.Type, field string) {
	if t.Pattern != nil && !t.Pattern.MatchString(n.Key) {
		c.reject(n, field, fmt.Sprintf("expected %s, found the key %q", t.Want, n.Key), "")
	}
}

// typeFor returns the type, or the option of a union, that is of the value's kind.
func typeFor(n *tree.Node, t *shape.Type) *shape.Type {
	var fits bool
	switch t.Kind {
	case shape.Any:
		fits = true
	case shape.Union:
		for _, option := range t.Options {
			if typeFor(n, option) != nil {
				return option
			}
		}
	case shape.String:
		// A bare number is let through to where the missing unit is explained.
		fits = n.Kind == tree.String || n.Kind == tree.Number && slices.Contains([]string{"duration", "limit", "size"}, t.Format)
	case shape.Int:
		_, err := strconv.ParseInt(n.Text, 0, 64)
		fits = n.Kind == tree.Number && err == nil
	case shape.Number:
		fits = n.Kind == tree.Number
	case shape.Bool:
		fits = n.Kind == tree.Bool
	case shape.List:
		fits = n.Kind == tree.List
	case shape.Map, shape.Struct:
		fits = n.Kind == tree.Map
	}
	if !fits {
		return nil
	}
	return t
}

func describe(t *shape.Type) string {
	switch {
	case len(t.Enum) > 0:
		return strings.Join(t.Enum, " or ")
	case t.Format != "":
		return t.Want
	case t.Kind == shape.Union:
		options := make([]string, len(t.Options))
		for i, option := range t.Options {
			options[i] = describe(option)
		}
		return strings.Join(options, " or ")
	}
	return [...]string{
		shape.String: "a string", shape.Int: "a whole number", shape.Number: "a number", shape.Bool: "a boolean",
		shape.List: "a list", shape.Map: "a map", shape.Struct: "a map",
	}[t.Kind]
}

// conversionFix says how to rewrite a value that is nearly of the right kind.
func conversionFix(n *tree.Node, t *shape.Type) string {
	unquoted, isJSON := tree.ParseFlag("", n.Text)
	switch {
	case n.Kind == tree.String && t.Kind == shape.List:
		return fmt.Sprintf("write [%q]", n.Text)
	case n.Kind == tree.String && isJSON && typeFor(unquoted, t) != nil:
		return "write " + n.Text + " without quotes"
	case t.Kind == shape.Bool:
		return "write true or false"
	case n.Kind == tree.String && t.Field("run") != nil:
		return fmt.Sprintf("write {run: %q}", n.Text)
	case (n.Kind == tree.Number || n.Kind == tree.Bool) && t.Takes(shape.String) && len(t.Enum) == 0:
		return fmt.Sprintf("write %q, in quotes", n.Text)
	case n.Kind == tree.List && t.Kind == shape.Map:
		return "write each entry as NAME: VALUE"
	}
	return ""
}

func (c *conformer) scalarFault(n *tree.Node, t *shape.Type) (message, fix string) {
	if err := c.checkFormat(n.Text, t.Format); err != nil {
		return err.Error(), ""
	}
	switch {
	case strings.ContainsRune(n.Text, 0):
		return "a string cannot hold a NUL character", ""
	case len(t.Enum) > 0 && !slices.Contains(t.Enum, n.Text) && t.Kind == shape.String:
		return fmt.Sprintf("unknown value %q", n.Text), source.Suggest(n.Text, t.Enum)
	case len(t.Enum) > 0 && !slices.Contains(t.Enum, n.Text):
		return fmt.Sprintf("expected %s, found %s", describe(t), n.Describe()), ""
	case t.Pattern != nil && !t.Pattern.MatchString(n.Text):
		return fmt.Sprintf("expected %s, found %q", t.Want, n.Text), ""
	case t.Min != nil && number(n) < *t.Min:
		return fmt.Sprintf("%s is less than the minimum of %v", n.Text, *t.Min), ""
	case t.Max != nil && number(n) > *t.Max:
		return fmt.Sprintf("%s is more than the maximum of %v", n.Text, *t.Max), ""
	}
	return "", ""
}

func (c *conformer) checkFormat(text, format string) error {
	switch format {
	case "duration", "limit":
		duration, err := ParseDuration(text)
		if err == nil && duration == 0 && format == "limit" {
			return errors.New("the duration must be more than zero")
		}
		return err
	case "size":
		_, err := parseSize(text)
		return err
	case "artifact":
		return checkArtifact(text)
	case "glob":
		if err := checkAlternatives(text); err != nil {
			return err
		}
		if !doublestar.ValidatePattern(text) {
			return fmt.Errorf("the glob %q has an unclosed bracket or brace", text)
		}
		return c.workspace.checkInside(text)
	case "path":
		return c.workspace.checkInside(text)
	}
	return nil
}

// number returns the value of a node that has conformed to a numeric type.
func number(n *tree.Node) float64 {
	value, err := strconv.ParseFloat(n.Text, 64)
	if err != nil {
		whole, _ := strconv.ParseInt(n.Text, 0, 64) // hexadecimal, octal or binary
		return float64(whole)
	}
	return value
}
