package tasks

import (
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/cuebox/cuebox/spec/internal/lazy"
)

// field is one argument: its value, and how to write it for another shell.
type field struct {
	value, text string
	// reads holds the caller's variables in text.
	reads []string
}

func values(fields []field) (list []string) {
	for _, f := range fields {
		list = append(list, f.value)
	}
	return list
}

func joined(fields []field) string {
	var texts []string
	for _, f := range fields {
		texts = append(texts, f.text)
	}
	return strings.Join(texts, " ")
}

var plainWord = lazy.Regexp(`^[\w@%+=:,./-]+$`)

// Quote writes words for a shell. [Root] becomes the sandbox's workspace.
func Quote(words ...string) string {
	var quoted []string
	for _, word := range words {
		parts := strings.Split(word, Root)
		for i, part := range parts {
			if !plainWord().MatchString(part) && (part != "" || word == "") {
				parts[i] = "'" + strings.ReplaceAll(part, "'", `'\''`) + "'"
			}
		}
		quoted = append(quoted, strings.Join(parts, `"$CUEBOX_WORKSPACE"`))
	}
	return strings.Join(quoted, " ")
}

func printed(node syntax.Node) string {
	var text strings.Builder
	_ = syntax.NewPrinter(syntax.SingleLine(true)).Print(&text, node) // a Builder takes all
	return strings.TrimSpace(text.String())
}

// environment gives the expander a shell's variables, and notes which it asks for.
type environment struct {
	shell *shell
	// unset holds those that only the caller could supply. own is set if it asked for any other.
	unset []string
	own   bool
}

func (e *environment) Get(name string) expand.Variable {
	s := e.shell
	args := append(slices.Clone(s.args), "sh")[:max(1, len(s.args))]
	value, set := s.values[name]
	switch number, err := strconv.Atoi(name); {
	case name == "IFS":
		return expand.Variable{}
	case name == "@" || name == "*":
		e.own = true
		return expand.Variable{Set: true, Kind: expand.Indexed, List: args[1:]}
	case strings.HasPrefix(value, "\x00"):
		e.own = true
		return expand.Variable{Set: true, Kind: expand.Indexed, List: strings.Split(value, "\x00")[2:]}
	case name == "BASH_SOURCE":
		e.own = true
		return expand.Variable{Set: true, Kind: expand.Indexed, List: []string{path.Join(Root, s.pos.File)}}
	case err == nil && number < len(args):
		value, set = args[number], true
	case err == nil:
	case name == "PWD": // the expander always asks for it
		return expand.Variable{Set: true, Kind: expand.String, Str: path.Join(Root, s.dir)}
	case name == "GITHUB_WORKSPACE" || name == "CI_PROJECT_DIR":
		value, set = Root, true
	case name == "#":
		value, set = strconv.Itoa(len(args)-1), true
	case name == "?":
		value, set = "0", true
	case name == "$" || name == "!" || name == "RANDOM" || name == "HOME" || name == "UID":
		return expand.Variable{Set: true, Kind: expand.String, Str: Unknown}
	case !set:
		e.unset = append(e.unset, name)
		return expand.Variable{}
	}
	e.own = true
	return expand.Variable{Set: set, Kind: expand.String, Str: value}
}

func (e *environment) Set(name string, variable expand.Variable) error {
	e.shell.values[name] = variable.String()
	return nil
}

func (*environment) Each(func(string, expand.Variable) bool) {}

// config expands without reading a folder or running a command.
func (e *environment) config() *expand.Config {
	return &expand.Config{
		Env: e,
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			_, err := io.WriteString(w, e.output(c))
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Unknown, nil },
	}
}

var (
	findsCompose = lazy.Regexp(`(command -v|which|type) (docker|podman)-compose|compose (--)?version`)
	findsEngine  = lazy.Regexp(`^\$\((command -v|which) (docker|podman)\b`)
)

// output knows the commands by which scripts find their folder and their Compose program.
func (e *environment) output(c *syntax.CmdSubst) string {
	text := printed(c)
	if f, ok := e.shell.functions[strings.Trim(text, "$()")]; ok {
		text = printed(f.body)
	}
	if findsCompose().MatchString(text) {
		e.own = true
		return "docker-compose"
	} else if findsEngine().MatchString(text) {
		return "docker"
	}
	inner, result := &environment{shell: e.shell.subshell()}, Unknown
	syntax.Walk(c, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		args, _ := expand.Fields(inner.config(), call.Args...)
		result = Unknown
		if len(args) == 0 {
			return false
		}
		switch last := args[len(args)-1]; args[0] {
		case "cd":
			inner.shell.dir = resolve(inner.shell.dir, last)
		case "pwd":
			result = path.Join(Root, inner.shell.dir)
		case "dirname":
			result = path.Dir(last)
		case "realpath", "readlink":
			result = path.Join(Root, resolve(inner.shell.dir, last))
		case "git":
			if last == "--show-toplevel" {
				result = Root
			}
		}
		return false
	})
	e.own, e.unset = e.own || inner.own, append(e.unset, inner.unset...)
	return result
}

func (s *shell) literal(word *syntax.Word) string {
	value, err := expand.Literal((&environment{shell: s}).config(), word)
	if err != nil || len(value) > maxText {
		return Unknown
	}
	return value
}

// expandText expands the value of a variable that a task's file sets.
func (s *shell) expandText(text string) string {
	word, err := syntax.NewParser().Document(strings.NewReader(text))
	if err != nil || !strings.Contains(text, "${") && !strings.Contains(text, "$(") {
		return text
	}
	return s.literal(word)
}

// fields keeps a word as it is written if it means the same in any shell, so that globs and the caller's variables still work.
func (s *shell) fields(words []*syntax.Word) (fields []field) {
	for _, word := range words {
		env, text := &environment{shell: s}, printed(word)
		expanded := []string{Unknown}
		if strings.Count(text, "{") < 8 && !braceRange().MatchString(text) {
			if all, err := expand.Fields(env.config(), word); err == nil && len(strings.Join(all, "")) < maxText {
				expanded = all
			}
		}
		if len(expanded) == 1 && !env.own && !strings.Contains(expanded[0], Root) {
			fields = append(fields, field{expanded[0], text, env.unset})
			continue
		}
		for _, value := range expanded {
			fields = append(fields, field{value: value, text: Quote(value)})
			if strings.Contains(value, "*") && !strings.ContainsAny(text, `"'`) && plainWord().MatchString(strings.ReplaceAll(value, "*", "x")) && !strings.Contains(value, Root) {
				fields[len(fields)-1].text = value
			}
		}
	}
	return fields
}

var braceRange = lazy.Regexp(`\{-?\w+\.\.`)

// restate writes a statement for another shell.
func (s *shell) restate(stmt *syntax.Stmt) string {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok {
		return Unknown
	}
	return joined(s.fields(call.Args)) + s.redirections(stmt)
}

func (s *shell) redirections(stmt *syntax.Stmt) (text string) {
	for _, r := range stmt.Redirs {
		if r.N == nil && (r.Op == syntax.RdrOut || r.Op == syntax.AppOut) && s.literal(r.Word) != "/dev/null" {
			text += " " + r.Op.String() + " " + Quote(s.literal(r.Word))
		}
	}
	return text
}

// assign stores an array as its items, each after a NUL, and with one more NUL in front.
func (s *shell) assign(assignments []*syntax.Assign, export bool) {
	for _, a := range assignments {
		if a.Name == nil {
			if a.Value != nil {
				s.noteEnvFiles(strings.FieldsFunc(printed(a.Value), func(r rune) bool { return strings.ContainsRune(" ()|<`", r) }))
			}
			continue
		}
		name, value := a.Name.Value, ""
		if a.Append || a.Naked {
			value = s.values[name]
		}
		if a.Array != nil {
			value = "\x00" + strings.TrimPrefix(value, "\x00")
			for _, element := range a.Array.Elems {
				if element.Value != nil {
					value = strings.Join(append([]string{value}, values(s.fields([]*syntax.Word{element.Value}))...), "\x00")
				}
			}
		} else if a.Value != nil {
			value += s.literal(a.Value)
		}
		if _, set := s.values[name]; set || !a.Naked {
			s.values[name] = value[:min(len(value), maxText)]
		}
		s.exported[name] = s.exported[name] || export || s.exportAll
	}
}

func (s *shell) noteEnvFiles(words []string) {
	for _, word := range words {
		if file := resolve(s.dir, word); isEnvFile(file) && !slices.Contains(s.envFiles, file) {
			s.envFiles = append(slices.Clip(s.envFiles), file)
		}
	}
}
