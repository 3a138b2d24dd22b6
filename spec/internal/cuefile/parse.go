package cuefile

import (
	"fmt"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/scanner"
	"cuelang.org/go/cue/token"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// maxExpression bounds the tokens in one expression. CUE takes a level of recursion for each operator of 1+1+...
const maxExpression = 10_000

// parse reads and parses a CUE file, whether it is the spec or one that CUE's loader has found.
func parse(root source.Root, path string, config parser.Config) (*ast.File, error) {
	text, err := root.Read(path)
	if err != nil {
		return nil, err
	}
	if line := longExpression(text); line > 0 {
		return nil, source.Problems{{
			Pos:     source.Position{File: root.Name(path), Line: line},
			Message: fmt.Sprintf("an expression is longer than the limit of %d tokens", maxExpression),
			Fix:     "split it into several fields, or write a list",
		}}
	}
	return parser.ParseFile(path, text, config)
}

// bracket is an open (, [ or {. Of the expressions in it, only the longest adds to the one around it.
type bracket struct {
	tokens, longest int
	interpolation   bool
}

// longExpression returns the line on which an expression passes the limit, or 0. Syntax errors are left for the parser.
func longExpression(text []byte) int {
	var s scanner.Scanner
	s.Init(token.NewFile("", -1, len(text)), text, func(token.Pos, string, []any) {}, 0)
	open := []bracket{{}}
	for interpolation := false; ; {
		pos, kind, _ := s.Scan()
		inner := &open[len(open)-1]
		if inner.tokens++; inner.tokens > maxExpression {
			return pos.Line()
		}
		inner.longest = max(inner.longest, inner.tokens)
		switch kind {
		case token.EOF:
			return 0
		case token.COMMA:
			inner.tokens = 0
		case token.INTERPOLATION:
			interpolation = true
		case token.LPAREN, token.LBRACK, token.LBRACE:
			open, interpolation = append(open, bracket{interpolation: interpolation}), false
		case token.RPAREN, token.RBRACK, token.RBRACE:
			if len(open) == 1 {
				continue
			}
			open = open[:len(open)-1]
			if inner.interpolation {
				interpolation = strings.HasSuffix(s.ResumeInterpolation(), "(")
			} else {
				open[len(open)-1].tokens += inner.longest
			}
		}
	}
}
