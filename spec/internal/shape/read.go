package shape

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/cuebox/cuebox/schema"
)

// Spec returns the type of a whole spec.
func Spec() *Type { return readSchema().read["#Spec"] }

// Policy returns the type of an operator's policy.
func Policy() *Type { return readSchema().read["#Policy"] }

// Runner returns the type of a runner's name.
func Runner() *Type { return readSchema().read["#Runner"] }

// Profile returns the type of one profile.
func Profile() *Type { return Spec().Field("profiles").Elem }

// The schema is read from its syntax, never evaluated. It is embedded, so syntax
// that the reader does not know is a bug that any test finds, and panics.
var readSchema = sync.OnceValue(func() reader {
	r := reader{declared: map[string]*ast.Field{}, read: map[string]*Type{}}
	for _, decl := range must(parser.ParseFile("schema.cue", schema.CUE(), parser.ParseComments)).Decls {
		if field, ok := decl.(*ast.Field); ok {
			r.declared[labelOf(field)] = field
		}
	}
	r.named("#Spec")
	r.named("#Policy")
	return r
})

type reader struct {
	declared map[string]*ast.Field
	read     map[string]*Type
}

func (r reader) named(name string) *Type {
	if kind, ok := map[string]Kind{"_": Any, "string": String, "int": Int, "number": Number, "bool": Bool}[name]; ok {
		return &Type{Kind: kind}
	}
	if t, ok := r.read[name]; ok {
		return t
	}
	t := *r.expr(r.declared[name].Value)
	for _, attribute := range r.declared[name].Attrs {
		switch key, body := attribute.Split(); key {
		case "want":
			t.Want = must(literal.Unquote(body))
		case "format":
			t.Format = body
		}
	}
	r.read[name] = &t
	return &t
}

func (r reader) expr(expr ast.Expr) *Type {
	switch x := expr.(type) {
	case *ast.Ident:
		return r.named(x.Name)
	case *ast.BasicLit:
		if x.Kind == token.STRING {
			return &Type{Kind: String, Enum: []string{textOf(x)}}
		}
		return &Type{Kind: Int, Enum: []string{x.Value}}
	case *ast.ListLit:
		return &Type{Kind: List, Elem: r.expr(x.Elts[0].(*ast.Ellipsis).Type)}
	case *ast.StructLit:
		return r.structure(x)
	case *ast.UnaryExpr:
		if x.Op == token.MAT {
			return &Type{Kind: String, Pattern: regexp.MustCompile(textOf(x.X))}
		}
	case *ast.BinaryExpr:
		if x.Op == token.OR {
			return r.disjunction(x)
		}
		return r.bounded(x)
	}
	panic(fmt.Sprintf("%s: unsupported syntax", expr.Pos()))
}

func (r reader) structure(x *ast.StructLit) *Type {
	t := &Type{Kind: Struct}
	for _, decl := range x.Elts {
		if _, open := decl.(*ast.Ellipsis); open {
			return &Type{Kind: Map, Key: &Type{Kind: String}, Elem: &Type{Kind: Any}}
		}
		field := decl.(*ast.Field)
		if pattern, ok := field.Label.(*ast.ListLit); ok {
			return &Type{Kind: Map, Key: r.expr(pattern.Elts[0]), Elem: r.expr(field.Value)}
		}
		var doc []string
		for _, comment := range ast.Comments(field) {
			doc = append(doc, strings.Fields(comment.Text())...)
		}
		t.Fields = append(t.Fields, Field{
			Name:     labelOf(field),
			Doc:      strings.Join(doc, " "),
			Type:     r.expr(field.Value),
			Required: field.Constraint == token.NOT,
			Implied:  field.Constraint == token.ILLEGAL,
		})
	}
	return t
}

// bounded reads `T & >=N` and `T & <=N`.
func (r reader) bounded(x *ast.BinaryExpr) *Type {
	t := *r.expr(x.X)
	bound := x.Y.(*ast.UnaryExpr)
	limit := must(strconv.ParseFloat(textOf(bound.X), 64))
	switch bound.Op {
	case token.GEQ:
		t.Min = &limit
	case token.LEQ:
		t.Max = &limit
	default:
		panic(fmt.Sprintf("%s: unsupported bound", bound.Pos()))
	}
	return &t
}

// disjunction reads a choice of literals, a default beside a type, or a choice of kinds.
func (r reader) disjunction(x *ast.BinaryExpr) *Type {
	var literals Type
	var options []*Type
	for _, operand := range operands(x) {
		if marked, ok := operand.(*ast.UnaryExpr); ok && marked.Op == token.MUL {
			operand = marked.X
			literals.Default = textOf(operand)
		}
		if option := r.expr(operand); len(option.Enum) > 0 {
			literals.Kind, literals.Enum = option.Kind, append(literals.Enum, option.Enum...)
		} else {
			options = append(options, option)
		}
	}
	switch len(options) {
	case 0:
		return &literals
	case 1:
		t := *options[0]
		t.Default = literals.Default
		return &t
	}
	return &Type{Kind: Union, Options: options}
}

func operands(expr ast.Expr) []ast.Expr {
	if x, ok := expr.(*ast.BinaryExpr); ok && x.Op == token.OR {
		return append(operands(x.X), operands(x.Y)...)
	}
	return []ast.Expr{expr}
}

func labelOf(field *ast.Field) string { return field.Label.(*ast.Ident).Name }

func textOf(expr ast.Expr) string {
	lit := expr.(*ast.BasicLit)
	if lit.Kind == token.STRING {
		return must(literal.Unquote(lit.Value))
	}
	return lit.Value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
