package scriptcheck

import (
	"errors"
	"maps"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/engine/internal/script"
)

const maxDepth = 6

// walker checks one parsed sh or bash script.
type walker struct {
	*checker
	source  string
	dialect Shell
	// anchor is the string that holds this script, if it is inside another.
	anchor *site
	// functions holds those that are sure to be defined by now.
	functions map[string]bool
}

// shell checks a script's text. Since sh is dash on one machine and bash on the next, and the two
// split some text differently, a script for sh has to pass both ways.
func (c *checker) shell(source string, dialect Shell, anchor *site, functions map[string]bool) {
	if c.depth++; c.depth > maxDepth {
		c.unknowable(*anchor, "scripts are nested too deeply to check")
	} else {
		languages := []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX}
		if dialect == Bash {
			languages = languages[:1]
		}
		start := c.dirs
		for _, language := range languages {
			c.dirs = start
			w := &walker{checker: c, source: source, dialect: dialect, anchor: anchor, functions: map[string]bool{}}
			maps.Copy(w.functions, functions)
			if !w.file(language) {
				break
			}
		}
	}
	c.depth--
}

// file reports whether the script could be parsed.
func (w *walker) file(language syntax.LangVariant) bool {
	if !w.unambiguousText() {
		return false
	}
	file, err := script.Parse(w.source, syntax.Variant(language), syntax.KeepComments(true))
	if err != nil {
		w.unparsed(err)
		return false
	}
	w.unambiguousTree(file)
	for i, stmt := range file.Stmts {
		w.defineLeading(file.Stmts[i:])
		w.walk(stmt)
	}
	return true
}

func (w *walker) unparsed(err error) {
	offset, reason := 0, err.Error()
	if e, ok := errors.AsType[syntax.ParseError](err); ok {
		offset, reason = int(e.Pos.Offset()), e.Text
	} else if e, ok := errors.AsType[syntax.LangError](err); ok {
		offset, reason = int(e.Pos.Offset()), "this shell has no "+e.Feature
	}
	if w.dialect != Bash && !errors.Is(err, script.ErrTooDeep) {
		reason += ` (if the script is for bash, say shell: "bash")`
	}
	w.unknowable(w.span(offset, len(w.source)), "a script that does not parse cannot be checked: "+reason)
}

// defineLeading notes a run of top-level functions at once, since none can be called before all exist.
func (w *walker) defineLeading(stmts []*syntax.Stmt) {
	for _, stmt := range stmts {
		function, ok := stmt.Cmd.(*syntax.FuncDecl)
		if !ok || function.Name == nil || !definesForGood(stmt, function) {
			return
		}
		w.functions[function.Name.Value] = true
		w.found.functions[function.Name.Value] = true
	}
}

// definesForGood is false for a definition in a subshell. The parser takes a pipe or an & that follows one for part of its body.
func definesForGood(stmt *syntax.Stmt, function *syntax.FuncDecl) bool {
	_, goesOn := function.Body.Cmd.(*syntax.BinaryCmd)
	return !stmt.Background && !function.Body.Background && !goesOn
}

func (w *walker) site(node syntax.Node) site {
	return w.span(int(node.Pos().Offset()), int(node.End().Offset()))
}

func (w *walker) span(start, end int) site {
	start = min(start, len(w.source))
	source := w.source[start:max(start, min(end, len(w.source)))]
	if w.anchor != nil {
		return site{source, w.anchor.line, w.anchor.column}
	}
	before := w.source[:start]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return site{source, strings.Count(before, "\n") + 1, len([]rune(line)) + 1}
}

func (w *walker) walk(node syntax.Node) { syntax.Walk(node, w.visit) }

// inside returns a function that walks a node's children.
func (w *walker) inside(parent syntax.Node) func() {
	return func() {
		syntax.Walk(parent, func(node syntax.Node) bool { return node == parent || w.visit(node) })
	}
}

// visit checks a node, and reports whether its children are still to be visited.
func (w *walker) visit(node syntax.Node) bool {
	w.effect(node)
	w.evaluation(node)
	switch node := node.(type) {
	case *syntax.Stmt:
		w.statement(node)
	case *syntax.CallExpr:
		w.inside(node)()
		w.call(node)
	case *syntax.BinaryCmd:
		w.binary(node)
	case *syntax.Subshell, *syntax.CmdSubst, *syntax.ProcSubst, *syntax.CoprocClause:
		w.apart(w.inside(node))
	case *syntax.IfClause, *syntax.CaseItem:
		w.perhaps(w.inside(node))
	case *syntax.WhileClause, *syntax.ForClause, *syntax.FuncDecl:
		w.repeatedly(w.inside(node))
	default:
		return true
	}
	return false
}

func (w *walker) statement(stmt *syntax.Stmt) {
	for _, redirect := range stmt.Redirs {
		w.walk(redirect)
	}
	switch {
	case stmt.Cmd == nil:
	case stmt.Background:
		w.apart(func() { w.walk(stmt.Cmd) })
	default:
		w.walk(stmt.Cmd)
	}
}

func (w *walker) binary(cmd *syntax.BinaryCmd) {
	left, right := func() { w.walk(cmd.X) }, func() { w.walk(cmd.Y) }
	switch cmd.Op {
	case syntax.AndStmt:
		w.perhaps(func() { w.chain(cmd) })
	case syntax.OrStmt:
		w.perhaps(left)
		w.perhaps(right)
	default:
		w.apart(left)
		w.perhaps(right) // with lastpipe it runs in this shell
	}
}

// chain walks a && b && c, where each part runs only after all before it have.
func (w *walker) chain(cmd *syntax.BinaryCmd) {
	if left, ok := cmd.X.Cmd.(*syntax.BinaryCmd); ok && left.Op == syntax.AndStmt && len(cmd.X.Redirs) == 0 {
		w.chain(left)
	} else {
		w.walk(cmd.X)
	}
	w.walk(cmd.Y)
}

func (w *walker) call(call *syntax.CallExpr) {
	args := make([]arg, len(call.Args))
	for i, word := range call.Args {
		args[i] = w.word(word)
	}
	for _, assign := range call.Assigns {
		if len(args) == 0 || args[0].text != "read" || assign.Name.Value != "IFS" {
			w.assignment(assign)
		}
	}
	if len(args) > 0 {
		w.command(args, w.functions[args[0].text])
	}
}

// effect checks the nodes, other than commands, that set a variable or open a file.
func (w *walker) effect(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.Redirect:
		w.redirect(node)
	case *syntax.DeclClause:
		w.declaration(node)
	case *syntax.FuncDecl:
		if node.Name != nil && among(node.Name.Value, "cd pushd popd") {
			w.unknowable(w.site(node.Name), "with this function, the script's folder cannot be known beforehand")
		}
	case *syntax.CoprocClause:
		if node.Name != nil {
			w.plainName(w.word(node.Name))
			w.assignArray(node.Name.Lit(), w.site(node.Name))
		}
	case *syntax.WordIter:
		if len(node.Items) == 0 {
			w.assign(node.Name.Value, nil, w.site(node.Name))
		}
		for _, item := range node.Items {
			w.assign(node.Name.Value, w.word(item).values, w.site(node.Name))
		}
	case *syntax.ParamExp:
		if node.Exp != nil && (node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
			if node.Index != nil {
				w.assignArray(node.Param.Value, w.site(node))
			}
			w.assign(node.Param.Value, nil, w.site(node))
		}
	}
}

func (w *walker) assignment(assign *syntax.Assign) {
	name, at := assign.Name.Value, w.site(assign)
	switch {
	case assign.Array != nil || assign.Index != nil:
		w.assignArray(name, at)
	case assign.Append:
		w.assign(name, nil, at)
	default:
		w.assign(name, w.value(assign.Value).values, at)
	}
}

// declaration turns export, local and their kin back into plain commands.
func (w *walker) declaration(decl *syntax.DeclClause) {
	args := []arg{literal(decl.Variant.Value, w.site(decl.Variant))}
	for _, assign := range decl.Args {
		switch at := w.site(assign); {
		case assign.Name == nil:
			args = append(args, w.word(assign.Value))
		case assign.Naked || assign.Array != nil:
			if assign.Array != nil || assign.Index != nil {
				w.assignArray(assign.Name.Value, at)
			}
			args = append(args, literal(assign.Name.Value, at))
		default:
			w.assignment(assign)
			args = append(args, literal(assign.Name.Value+"=", at).then(w.value(assign.Value)))
		}
	}
	w.command(args, false)
}

func (w *walker) redirect(r *syntax.Redirect) {
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		w.assignTo(literal(strings.Trim(r.N.Value, "{}"), w.site(r.N)), []string{"0"})
	}
	target := w.word(r.Word)
	target.site = w.span(int(r.Pos().Offset()), int(r.Word.End().Offset()))
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
	case syntax.RdrIn:
		w.open(target, reads)
	case syntax.DplIn, syntax.DplOut:
		switch {
		case allNumbers(target.values):
		case !target.known() || strings.ContainsAny(target.text, "$`(~*?[{\\'\""):
			w.unknowable(target.site, "bash expands this target twice, which can run commands: write >FILE 2>&1")
		default:
			w.open(target, replaces)
		}
	default:
		w.open(target, replaces)
	}
}
