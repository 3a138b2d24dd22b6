package tasks

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
)

// These bound the work on one task, whatever its files hold.
const (
	maxCalls = 5000
	maxDepth = 40
	maxText  = 64 << 10
)

var (
	shebang  = lazy.Regexp(`^#!.*\b(ba|z|da)?sh\b`)
	yamlFile = lazy.Regexp(`[\w./-]+\.ya?ml\b`)
	envFile  = lazy.Regexp(`(^|/)\.env[^/]*$|\.env$`)
)

// isEnvFile marks the files whose values are never read, since they may hold passwords.
func isEnvFile(file string) bool { return envFile().MatchString(file) }

// outcome is how a command would end. A program is taken to succeed.
type outcome int

const (
	succeeds outcome = iota
	fails
	either
)

func outcomeOf(holds bool) outcome {
	if holds {
		return succeeds
	}
	return fails
}

func (o outcome) negated() outcome { return [...]outcome{fails, succeeds, either}[o] }

// tracer follows one task.
type tracer struct {
	repository  *Repository
	left, depth int
	// entered holds the tasks under way, which may call each other.
	entered []string
}

func newTracer(r *Repository) *tracer { return &tracer{repository: r, left: maxCalls} }

// enter adds what a task runs to the call that runs it.
func (t *tracer) enter(call *Call, target task, args []string) {
	key := target.pos.String() + Quote(append([]string{target.name}, args...)...)
	if slices.Contains(t.entered, key) {
		return
	}
	t.entered = append(t.entered, key)
	defer func() { t.entered = t.entered[:len(t.entered)-1] }()
	call.Task = target.name
	carried := map[string]string{}
	for _, s := range target.scripts(args, call.Env) {
		t.run(call, s, carried)
	}
}

func (t *tracer) run(parent *Call, s script, carried map[string]string) {
	sh := &shell{
		tracer: t, parent: parent, pos: s.pos, dir: s.dir, args: s.args, envFiles: slices.Concat(parent.EnvFiles, s.envFiles),
		values: merged(parent.Env, carried), exported: map[string]bool{}, functions: map[string]function{}, carried: carried,
		optional: parent.Optional, polls: parent.Polls,
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		sh.values[name] = sh.expandText(s.env[name])
	}
	for name := range sh.values {
		sh.exported[name] = true
	}
	sh.source(s.text, s.pos)
}

// shell is the state of one shell, as far as it can be known.
type shell struct {
	*tracer
	parent *Call
	// pos is where the text that is being read starts.
	pos       source.Position
	dir       string
	args      []string
	envFiles  []string
	values    map[string]string
	exported  map[string]bool
	functions map[string]function
	// carried holds the variables that one step of a CI job leaves for the next.
	carried                    map[string]string
	optional, polls, exportAll bool
	exited, returned           bool
}

type function struct {
	pos  source.Position
	body *syntax.Stmt
}

func (s *shell) subshell() *shell {
	sub := *s
	sub.values, sub.exported = maps.Clone(s.values), maps.Clone(s.exported)
	return &sub
}

// source reads text in this shell. What comes before a syntax error still counts.
func (s *shell) source(text string, pos source.Position) {
	outer := s.pos
	s.pos = pos
	for stmt, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if err == nil {
			s.statement(stmt)
		}
	}
	s.pos, s.returned = outer, false
}

func (s *shell) statements(list []*syntax.Stmt) (last outcome) {
	for _, stmt := range list {
		last = s.statement(stmt)
	}
	return last
}

func (s *shell) statement(stmt *syntax.Stmt) outcome {
	if s.left--; s.left < 0 || s.depth > maxDepth || s.exited || s.returned {
		return either
	}
	s.depth++
	defer func() { s.depth-- }()
	if stmt.Negated {
		return s.command(stmt).negated()
	}
	return s.command(stmt)
}

func (s *shell) command(stmt *syntax.Stmt) outcome {
	switch c := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		return s.simple(stmt, c, "", "")
	case *syntax.BinaryCmd:
		return s.binary(stmt, c)
	case *syntax.Block:
		return s.statements(c.Stmts)
	case *syntax.Subshell:
		return s.subshell().statements(c.Stmts)
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return s.statement(c.Stmt)
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			s.functions[c.Name.Value] = function{s.pos, c.Body}
		}
	case *syntax.DeclClause:
		s.assign(c.Args, c.Variant.Value == "export")
	case *syntax.TestClause:
		return s.testExpression(c.X)
	case *syntax.IfClause:
		s.choose(c)
	case *syntax.CaseClause:
		s.match(c)
	case *syntax.WhileClause:
		s.while(c)
	case *syntax.ForClause:
		s.loop(c)
	default:
		return either
	}
	return succeeds
}

// within runs do with a flag of the shell set.
func within(flag *bool, do func()) {
	before := *flag
	*flag = true
	do()
	*flag = before
}

func (s *shell) binary(stmt *syntax.Stmt, c *syntax.BinaryCmd) (first outcome) {
	if c.Op != syntax.AndStmt && c.Op != syntax.OrStmt {
		return s.pipeline(stmt)
	}
	if rest := printed(c.Y); c.Op == syntax.OrStmt && (rest == "true" || rest == ":") {
		within(&s.optional, func() { s.statement(c.X) })
		return succeeds
	}
	first = s.statement(c.X)
	if first == either {
		within(&s.optional, func() { s.statement(c.Y) })
	} else if (first == succeeds) == (c.Op == syntax.AndStmt) {
		return s.statement(c.Y)
	}
	return first
}

// pipeline traces the first part that does more than print, and keeps the others as its input and output.
func (s *shell) pipeline(stmt *syntax.Stmt) outcome {
	parts := []*syntax.Stmt{stmt}
	for {
		pipe, ok := parts[0].Cmd.(*syntax.BinaryCmd)
		if !ok || pipe.Op != syntax.Pipe && pipe.Op != syntax.PipeAll {
			break
		}
		parts = slices.Replace(parts, 0, 1, pipe.X, pipe.Y)
	}
	var texts []string
	for _, part := range parts {
		texts = append(texts, s.restate(part))
	}
	main := max(0, slices.IndexFunc(texts, func(text string) bool { return !printer().MatchString(text) }))
	after := slices.DeleteFunc(slices.Clone(texts[main+1:]), func(text string) bool { return strings.HasPrefix(text, "tee ") })
	if call, ok := parts[main].Cmd.(*syntax.CallExpr); ok {
		s.subshell().simple(parts[main], call, strings.Join(texts[:main], " | "), strings.Join(after, " | "))
	} else {
		s.subshell().statement(parts[main])
	}
	if len(after) > 0 {
		return either
	}
	return succeeds
}

var printer = lazy.Regexp(`^(cat|echo|printf|yes|zcat|gunzip)\b`)

func (s *shell) choose(c *syntax.IfClause) {
	if c == nil {
		return
	}
	switch s.statements(c.Cond) {
	case succeeds:
		s.statements(c.Then)
	case fails:
		s.choose(c.Else)
	case either:
		within(&s.optional, func() {
			s.statements(c.Then)
			s.choose(c.Else)
		})
	}
}

func (s *shell) match(c *syntax.CaseClause) {
	subject := s.literal(c.Word)
	for _, item := range c.Items {
		if strings.Contains(subject, Unknown) {
			within(&s.optional, func() { s.statements(item.Stmts) })
		} else if slices.ContainsFunc(item.Patterns, func(pattern *syntax.Word) bool { return globMatches(s.literal(pattern), subject) }) {
			s.statements(item.Stmts)
			return
		}
	}
}

func globMatches(pattern, text string) bool {
	matches, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(text, "/", "\x00"))
	return matches
}

// while takes a loop that sleeps for a wait. Any other, such as one over the arguments, goes round a few times.
func (s *shell) while(c *syntax.WhileClause) {
	if s.poll(c, slices.Concat(c.Cond, c.Do)) {
		return
	}
	for range 8 {
		if before := len(s.args); s.statements(c.Cond) == outcomeOf(!c.Until) {
			s.statements(c.Do)
			if len(s.args) != before {
				continue
			}
		}
		return
	}
}

func (s *shell) loop(c *syntax.ForClause) {
	words, ok := c.Loop.(*syntax.WordIter)
	if s.poll(c, c.Do) || !ok {
		return
	}
	items := values(s.fields(words.Items))
	if !words.InPos.IsValid() && len(s.args) > 0 {
		items = s.args[1:]
	}
	for _, item := range items[:min(len(items), 8)] {
		if strings.Contains(item, "*") {
			item = Unknown
		}
		s.values[words.Name.Value] = item
		s.statements(c.Do)
	}
}

func (s *shell) poll(loop syntax.Node, body []*syntax.Stmt) bool {
	if !strings.Contains(printed(loop), "sleep ") {
		return false
	}
	sub := s.subshell()
	sub.polls, sub.optional = true, true
	sub.statements(body)
	return true
}

func (s *shell) testExpression(x syntax.TestExpr) outcome {
	switch x := x.(type) {
	case *syntax.Word:
		return s.test([]string{s.literal(x)})
	case *syntax.ParenTest:
		return s.testExpression(x.X)
	case *syntax.UnaryTest:
		if x.Op == syntax.TsNot {
			return s.testExpression(x.X).negated()
		} else if word, ok := x.X.(*syntax.Word); ok {
			return s.test([]string{x.Op.String(), s.literal(word)})
		}
	case *syntax.BinaryTest:
		left, leftIsWord := x.X.(*syntax.Word)
		right, rightIsWord := x.Y.(*syntax.Word)
		if x.Op == syntax.AndTest || x.Op == syntax.OrTest {
			first := s.testExpression(x.X)
			if first == outcomeOf(x.Op == syntax.AndTest) {
				return s.testExpression(x.Y)
			}
			return first
		} else if leftIsWord && rightIsWord {
			return s.test([]string{s.literal(left), x.Op.String(), s.literal(right)})
		}
	}
	return either
}

// test is the shell's command of that name.
func (s *shell) test(args []string) outcome {
	switch {
	case strings.Contains(strings.Join(args, ""), Unknown):
	case len(args) < 2:
		return outcomeOf(len(args) == 1 && args[0] != "")
	case args[0] == "!":
		return s.test(args[1:]).negated()
	case len(args) == 2 && (args[0] == "-z" || args[0] == "-n"):
		return outcomeOf((args[1] == "") == (args[0] == "-z"))
	case len(args) == 2 && slices.Contains([]string{"-e", "-f", "-d", "-r", "-x", "-s"}, args[0]):
		// A file that is missing may be one that an earlier command makes.
		if _, err := os.Lstat(s.repository.root.Abs(resolve(s.dir, args[1]))); err == nil && !path.IsAbs(resolve(s.dir, args[1])) {
			return succeeds
		}
	case len(args) == 3 && slices.Contains([]string{"=", "==", "-eq"}, args[1]):
		return outcomeOf(globMatches(args[2], args[0]))
	case len(args) == 3 && slices.Contains([]string{"!=", "-ne"}, args[1]), len(args) == 3 && args[1] == "-gt" && args[2] == "0":
		return outcomeOf(!globMatches(args[2], args[0]))
	}
	return either
}
