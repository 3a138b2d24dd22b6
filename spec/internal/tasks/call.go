package tasks

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/spec/internal/lazy"
)

// simple traces one command with its arguments.
func (s *shell) simple(stmt *syntax.Stmt, c *syntax.CallExpr, input, output string) outcome {
	fields := s.fields(c.Args)
	if len(fields) == 0 {
		s.assign(c.Assigns, false)
		return succeeds
	}
	if len(c.Assigns) > 0 {
		s = s.subshell()
		s.assign(c.Assigns, true)
	}
	pos := at(s.pos.File, s.pos.Line+int(stmt.Pos().Line())-1)
	if result, ok := s.builtin(values(fields), stmt); ok {
		return result
	}
	call := &Call{
		Pos: pos, Input: input, Output: output, Dir: s.dir, EnvFiles: s.envFiles, Env: map[string]string{},
		Optional: s.optional, Polls: s.polls, Background: stmt.Background,
	}
	for name, value := range s.values {
		if s.exported[name] {
			call.Env[name] = value
		}
	}
	for _, r := range stmt.Redirs {
		if r.Op == syntax.RdrIn {
			call.Input = Quote("cat", s.literal(r.Word))
		} else if r.Hdoc != nil {
			call.Input = Quote("printf", "%s", s.literal(r.Hdoc))
		}
	}
	if fields = withoutPrefixes(fields, call.Env); len(fields) == 0 {
		return succeeds
	}
	if strings.HasPrefix(fields[0].value, Root) {
		fields[0].text = Quote("./" + Relative(s.dir, call.Path(fields[0].value)))
	}
	call.Redirections = s.redirections(stmt)
	call.Args, call.Text = values(fields), joined(fields)+call.Redirections
	for _, f := range fields {
		call.Reads = append(call.Reads, f.reads...)
	}
	s.parent.Calls = append(s.parent.Calls, call)
	s.follow(call)
	if call.Args[0] == "grep" {
		return either
	}
	return succeeds
}

// builtin carries out a command that changes the shell, and reports whether args is one.
func (s *shell) builtin(args []string, stmt *syntax.Stmt) (outcome, bool) {
	last := args[len(args)-1]
	if f, ok := s.functions[args[0]]; ok {
		outerArgs, outerPos := s.args, s.pos
		program := "sh"
		if len(s.args) > 0 {
			program = s.args[0]
		}
		s.args, s.pos = append([]string{program}, args[1:]...), f.pos
		result := s.statement(f.body)
		s.args, s.pos, s.returned = outerArgs, outerPos, false
		return result, true
	}
	switch args[0] {
	case "cd", "pushd":
		if last == "-" {
			last = s.values["OLDPWD"]
		}
		s.values["OLDPWD"], s.dir = path.Join(Root, s.dir), resolve(s.dir, last)
	case "popd":
		s.dir = resolve(s.dir, s.values["OLDPWD"])
	case "[":
		return s.test(args[1:max(1, len(args)-1)]), true
	case "test":
		return s.test(args[1:]), true
	case "false":
		return fails, true
	case "exit":
		// A script that gives up here lacks something that a real run has.
		s.exited = !s.optional && (last == "0" || last == "exit")
		return fails, !s.optional || s.polls || last == "0" || last == "exit" // one that may happen is a check, and so a call
	case "return":
		s.returned = !s.optional
	case "shift":
		if len(s.args) > 1 {
			s.args = slices.Delete(slices.Clone(s.args), 1, 2)
		}
		if last == "2" {
			return s.builtin(args[:1], stmt)
		}
	case "set":
		s.exportAll = (s.exportAll || last == "-a" || last == "allexport") && last != "+a"
	case "eval":
		s.source(strings.Join(args[1:], " "), at(s.pos.File, s.pos.Line+int(stmt.Pos().Line())-1))
	case "source", ".":
		if file := resolve(s.dir, append(args, "")[1]); isEnvFile(file) {
			s.noteEnvFiles(args[1:])
		} else {
			s.source(s.repository.text(file), at(file, 1))
		}
	case "echo":
		if name, value, ok := strings.Cut(last, "="); ok && strings.Contains(printed(stmt), "GITHUB_ENV") {
			s.carried[name] = value
		} else if s.redirections(stmt) != "" && !strings.Contains(printed(stmt), "GITHUB_") {
			return succeeds, false
		}
	case "getopts", "read":
		return fails, true
	case "true", ":", "trap", "unset", "wait", "break", "continue", "command", "which", "type", "hash", "shopt", "umask", "ulimit":
	default:
		return succeeds, false
	}
	return succeeds, true
}

var assignment = lazy.Regexp(`^\w+=`)

// withoutPrefixes drops the programs that only start another, and adds their variables to env.
func withoutPrefixes(fields []field, env map[string]string) []field {
	for prefixed := false; len(fields) > 0; fields = fields[1:] {
		switch word := fields[0].value; {
		case slices.Contains([]string{"env", "cross-env", "exec", "time", "timeout", "nohup"}, word):
			prefixed = true
		case word == "sudo" && len(fields) > 1 && slices.ContainsFunc(fields[1:min(3, len(fields))], func(f field) bool { return strings.HasPrefix(f.value, "docker") }):
			prefixed = true
		case prefixed && assignment().MatchString(word):
			name, value, _ := strings.Cut(word, "=")
			env[name] = value
		case !prefixed || word == "" || !strings.ContainsAny(word[:1], "-0123456789"):
			return fields
		}
	}
	return nil
}

// runPrefix matches a command that runs another in some environment.
var runPrefix = lazy.Regexp(`^((npx|bunx|xvfb-run|uvx)( -\S+)*|(uv|poetry|pipenv|pdm|hatch|rye) run( --(with|extra|group|python|env-file|project) \S+| -\S+)*|` +
	`(bundle|pnpm|yarn|npm) exec( --)?|(dotenv|dotenvx|env-cmd|doppler|op|mise) (\S+ )*?--|python[\d.]* -m|coverage run( --\S+)* -m) `)

// follow adds what a call runs, if that is written in the repository.
func (t *tracer) follow(call *Call) {
	program, args := path.Base(call.Args[0]), call.Args[1:]
	inline := func(text string) {
		t.run(call, script{pos: call.Pos, text: text, dir: call.Dir}, map[string]string{})
	}
	if prefix := runPrefix().FindString(strings.Join(call.Args, " ")); prefix != "" {
		inline(Quote(call.Args[min(len(call.Args), strings.Count(prefix, " ")):]...))
		return
	}
	switch program {
	case "make", "gmake":
		t.followMake(call, ParseFlags(args, "-C --directory -f --file -I -o -W", true))
	case "just":
		flags := ParseFlags(args, "-f --justfile -d --working-directory", false)
		t.followTask(call, flags.Operands, call.Dir, cmp.Or(flags.Last("-f", "--justfile"), "justfile"), "Justfile", ".justfile")
	case "task":
		flags := ParseFlags(args, "-d --dir -t --taskfile", true)
		t.followTask(call, flags.Operands, call.Path(flags.Last("-d", "--dir")), "Taskfile.yml", "Taskfile.yaml", "taskfile.yml")
	case "tox":
		flags := ParseFlags(args, "-e -c", true)
		var posargs []string
		if dash := slices.Index(args, "--"); dash >= 0 {
			posargs = args[dash:]
		}
		for name := range strings.SplitSeq(cmp.Or(flags.Last("-e"), "py"), ",") {
			t.followTask(call, append([]string{name}, posargs...), call.Dir, "tox.ini", "tox.toml", "pyproject.toml")
		}
	case "npm", "yarn", "pnpm", "bun", "composer":
		t.followPackage(call, program, ParseFlags(args, "--prefix --cwd -C --dir --filter -F --workspace -w", program == "npm"))
	case "run-s", "npm-run-all":
		for _, name := range ParseFlags(args, "", true).Operands {
			inline(Quote("npm", "run", name))
		}
	case "sh", "bash", "zsh", "dash":
		flags := ParseFlags(args, "-o -euo -eo -euxo", false)
		if len(flags.Operands) > 0 && slices.ContainsFunc(args[:len(args)-len(flags.Operands)], func(flag string) bool { return strings.HasSuffix(flag, "c") }) {
			inline(flags.Operands[0])
		} else if len(flags.Operands) > 0 {
			t.enter(call, t.repository.shellScript(call.Path(flags.Operands[0]), call.Dir), flags.Operands[1:])
		}
	default:
		if file := call.Path(call.Args[0]); strings.Contains(call.Args[0], "/") && t.repository.isScript(file) {
			t.enter(call, t.repository.shellScript(file, call.Dir), args)
		}
	}
}

// followTask takes the name of a task, and then its arguments.
func (t *tracer) followTask(call *Call, words []string, dir string, files ...string) bool {
	if len(words) == 0 {
		return false
	}
	target, ok := t.repository.find(words[0], dir, files...)
	if ok {
		t.enter(call, target, slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return word == "--" }))
	}
	return ok
}

func (t *tracer) followMake(call *Call, flags Flags) {
	dir := call.Path(flags.Last("-C", "--directory"))
	goals := slices.DeleteFunc(slices.Clone(flags.Operands), assignment().MatchString)
	settings := slices.DeleteFunc(flags.Operands, func(word string) bool { return !assignment().MatchString(word) })
	files := []string{"GNUmakefile", "makefile", "Makefile"}
	if file := flags.Last("-f", "--file"); file != "" {
		files = []string{file}
	}
	if len(goals) == 1 {
		t.followTask(call, append(goals, settings...), dir, files...)
		return
	}
	for _, goal := range goals { // each becomes a call of its own
		t.run(call, script{pos: call.Pos, dir: dir, text: Quote(slices.Concat([]string{"make", goal}, settings)...)}, map[string]string{})
	}
}

func (t *tracer) followPackage(call *Call, tool string, flags Flags) {
	dir, words, file := call.Path(flags.Last("--prefix", "--cwd", "-C", "--dir")), flags.Operands, "package.json"
	if member := flags.Last("--filter", "-F", "--workspace", "-w"); member != "" {
		dir = t.repository.packageFolder(dir, member)
	} else if len(words) > 2 && words[0] == "workspace" {
		dir, words = t.repository.packageFolder(dir, words[1]), words[2:]
	}
	if len(words) > 0 && (words[0] == "run" || words[0] == "run-script") {
		words = words[1:]
	}
	if tool == "composer" {
		file = "composer.json"
	}
	if !t.followTask(call, words, dir, file) && (tool == "yarn" || tool == "pnpm") {
		t.run(call, script{pos: call.Pos, dir: dir, text: Quote(words...)}, map[string]string{}) // a program of the package's
	}
}

// Flags is a parsed command line.
type Flags struct {
	given    [][2]string
	Operands []string
}

// ParseFlags takes the names of the flags that have a value, separated by spaces. Unless flags
// may be mixed with operands, the first operand ends them.
func ParseFlags(args []string, valued string, mixed bool) (f Flags) {
	for i := 0; i < len(args); i++ {
		name, value, attached := strings.Cut(args[i], "=")
		switch {
		case args[i] == "--":
			f.Operands = append(f.Operands, args[i+1:]...)
			return f
		case !strings.HasPrefix(name, "-") && !mixed:
			f.Operands = args[i:]
			return f
		case !strings.HasPrefix(name, "-"):
			f.Operands = append(f.Operands, args[i])
		case !attached && i+1 < len(args) && slices.Contains(strings.Fields(valued), name):
			i++
			f.given = append(f.given, [2]string{name, args[i]})
		default:
			f.given = append(f.given, [2]string{name, value})
		}
	}
	return f
}

// All returns the values of the flags with any of these names, in order.
func (f Flags) All(names ...string) (values []string) {
	for _, flag := range f.given {
		if slices.Contains(names, flag[0]) {
			values = append(values, flag[1])
		}
	}
	return values
}

// Last returns the value that counts, or "".
func (f Flags) Last(names ...string) string {
	values := append([]string{""}, f.All(names...)...)
	return values[len(values)-1]
}

// Has reports whether a flag with any of these names is given.
func (f Flags) Has(names ...string) bool { return len(f.All(names...)) > 0 }
