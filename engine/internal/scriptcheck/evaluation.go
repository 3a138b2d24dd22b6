package scriptcheck

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// evaluation checks the places where bash treats data as code. Arithmetic is the chief one:
// with x='a[$(cmd)]', $((x)) runs cmd.
func (w *walker) evaluation(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.ArithmExp:
		w.arithmetic(node.X)
	case *syntax.ArithmCmd:
		w.arithmetic(node.X)
	case *syntax.LetClause:
		w.notDenied(literal("let", w.site(node)))
		w.arithmetic(node.Exprs...)
	case *syntax.CStyleLoop:
		w.arithmetic(node.Init, node.Cond, node.Post)
	case *syntax.Assign:
		w.arithmetic(node.Index)
	case *syntax.ArrayElem:
		w.arithmetic(node.Index)
	case *syntax.ParamExp:
		w.expansion(node)
	case *syntax.BinaryTest:
		if among(node.Op.String(), "-eq -ne -lt -le -gt -ge") {
			w.comparand(node.X)
			w.comparand(node.Y)
		}
	case *syntax.UnaryTest:
		if word, ok := node.X.(*syntax.Word); ok && among(node.Op.String(), "-v -R") {
			w.plainName(w.value(word))
		}
	}
}

func (w *walker) comparand(expr syntax.TestExpr) {
	if word, ok := expr.(*syntax.Word); ok {
		w.operand(word)
	}
}

func (w *walker) expansion(p *syntax.ParamExp) {
	index, _ := p.Index.(*syntax.Word)
	whole := index != nil && among(index.Lit(), "@ *")
	if !whole {
		w.arithmetic(p.Index)
	}
	if p.Slice != nil {
		w.arithmetic(p.Slice.Offset, p.Slice.Length)
	}
	lists := (whole || p.Names != 0) && p.Exp == nil && p.Slice == nil && p.Repl == nil
	if p.Excl && !lists {
		w.unknowable(w.site(p), "an indirect expansion can run commands")
	}
	if p.Exp != nil && p.Exp.Op == syntax.OtherParamOps && (p.Exp.Word == nil || !among(p.Exp.Word.Lit(), "Q E A K a k U u L")) {
		w.unknowable(w.site(p), "a prompt expansion can run commands")
	}
}

func (w *walker) arithmetic(exprs ...syntax.ArithmExpr) {
	for _, expr := range exprs {
		switch expr := expr.(type) {
		case *syntax.BinaryArithm:
			op := expr.Op.String()
			if strings.HasSuffix(op, "=") && !among(op, "== != <= >=") {
				w.count(expr.X)
			}
			w.arithmetic(expr.X, expr.Y)
		case *syntax.UnaryArithm:
			if expr.Op == syntax.Inc || expr.Op == syntax.Dec {
				w.count(expr.X)
			}
			w.arithmetic(expr.X)
		case *syntax.ParenArithm:
			w.arithmetic(expr.X)
		case *syntax.Word:
			w.operand(expr)
		}
	}
}

func (w *walker) count(target syntax.ArithmExpr) {
	if word, ok := target.(*syntax.Word); ok {
		w.assignTo(w.value(word), []string{"0"})
	}
}

func (w *walker) operand(word *syntax.Word) {
	a := w.value(word)
	values := a.values
	if identifier.MatchString(a.text) {
		values = w.lookUp(a.text).values
	}
	if !allNumbers(values) {
		w.unknowable(a.site, "arithmetic on what may not be a number can run commands: use expr, or [ ] to compare")
	}
}
