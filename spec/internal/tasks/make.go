package tasks

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
)

var (
	makeAssignment = lazy.Regexp(`(?s)^(?:override\s+)?(export\s+)?([\w.-]+)\s*(=|:{1,3}=|\?=|\+=|!=)\s*(.*)$`)
	makeRule       = lazy.Regexp(`(?s)^([^:=]+?)\s*::?\s*(.*)$`)
	makeComment    = lazy.Regexp(`(^|\s)#.*`)
	continuation   = lazy.Regexp(`\s*\\\n\s*`)
)

// makefile is what is known of a Makefile and those that it includes.
type makefile struct {
	repository *Repository
	dir        string
	variables  makeVariables
	rules      map[string]*rule
	order      []string
	// read holds the files so far, and envFiles those among the included that only hold variables.
	read, envFiles      []string
	exportAll, oneShell bool
}

type rule struct {
	pos         source.Position
	needs       []string
	assignments []string
	recipe      []line
}

// line is a logical line: one that ends in a backslash is joined to the next.
type line struct {
	pos  source.Position
	text string
}

func logicalLines(file, text string) []line {
	var lines []line
	continued := false
	for i, text := range strings.Split(text, "\n") {
		if continued {
			lines[len(lines)-1].text += "\n" + text
		} else {
			lines = append(lines, line{at(file, i+1), text})
		}
		continued = strings.HasSuffix(text, `\`)
	}
	return lines
}

func (r *Repository) readMakefile(file string) (found []task) {
	dir := path.Dir(file)
	m := &makefile{repository: r, dir: dir, rules: map[string]*rule{}, variables: makeVariables{
		exported: map[string]bool{}, defaults: map[string]bool{},
		values: map[string]string{"MAKE": "make", "CURDIR": path.Join(Root, dir), "PWD": path.Join(Root, dir), "MAKEFILE_LIST": path.Base(file)},
	}}
	m.parse(file)
	for _, name := range m.order {
		found = append(found, task{
			pos: m.rules[name].pos, name: name, dir: dir, command: []string{"make", name},
			scripts: func(args []string, env map[string]string) []script { return m.scripts(name, args, env) },
		})
	}
	return found
}

func (m *makefile) parse(file string) {
	if slices.Contains(m.read, file) {
		return
	}
	m.read = append(m.read, file)
	var (
		current  []*rule
		branches conditionals
		defining string
	)
	for _, l := range logicalLines(file, m.repository.text(file)) {
		text := strings.TrimSpace(makeComment().ReplaceAllString(continuation().ReplaceAllString(l.text, " "), ""))
		word, rest, _ := strings.Cut(text, " ")
		switch {
		case defining != "" && word == "endef":
			defining = ""
		case defining != "":
			m.variables.values[defining] += strings.TrimLeft(l.text, "\t @") + "\n"
		case strings.HasPrefix(l.text, "\t") && len(current) > 0:
			if branches.active() {
				for _, r := range current {
					r.recipe = append(r.recipe, l)
				}
			}
		case branches.take(text, m.variables), !branches.active():
		case word == "define":
			defining = strings.Trim(rest, " :=")
		case makeAssignment().MatchString(text):
			m.variables.assign(text)
		case word == "export":
			m.exportAll = m.exportAll || rest == ""
			for name := range strings.FieldsSeq(rest) {
				m.variables.exported[name] = true
			}
		case word == "include" || word == "-include":
			m.include(rest)
		case makeRule().MatchString(text):
			current = m.addRule(l.pos, text)
		}
	}
}

func (m *makefile) include(patterns string) {
	for pattern := range strings.FieldsSeq(m.variables.expand(patterns)) {
		for _, file := range m.repository.files {
			if matches, _ := path.Match(resolve(m.dir, pattern), file); matches && isEnvFile(file) {
				m.envFiles = append(m.envFiles, file)
			} else if matches {
				m.parse(file)
			}
		}
	}
}

func (m *makefile) addRule(pos source.Position, text string) (rules []*rule) {
	match := makeRule().FindStringSubmatch(text)
	for name := range strings.FieldsSeq(m.variables.expand(match[1])) {
		m.oneShell = m.oneShell || name == ".ONESHELL"
		m.exportAll = m.exportAll || name == ".EXPORT_ALL_VARIABLES"
		r := m.rules[name]
		if r == nil {
			r = &rule{pos: pos}
			if name[0] != '.' && !strings.ContainsAny(name, "%$") {
				m.rules[name], m.order = r, append(m.order, name)
			}
		}
		if needs, command, inline := strings.Cut(match[2], ";"); makeAssignment().MatchString(match[2]) {
			r.assignments = append(r.assignments, match[2])
		} else {
			r.pos, r.needs = pos, append(r.needs, strings.Fields(m.variables.expand(needs))...)
			if inline {
				r.recipe = append(r.recipe, line{pos, command})
			}
		}
		rules = append(rules, r)
	}
	return rules
}

// scripts takes as args the NAME=VALUE pairs of make's command line.
func (m *makefile) scripts(name string, args []string, env map[string]string) (scripts []script) {
	r, v := m.rules[name], m.variables.clone()
	for name, value := range env {
		if _, set := v.values[name]; !set || v.defaults[name] {
			v.values[name] = value
		}
	}
	var inherited []string
	for _, assignment := range slices.Concat(r.assignments, args) {
		name := v.assign(assignment)
		inherited = append(inherited, name+"="+v.expand(v.values[name]))
		v.exported[name] = v.exported[name] || slices.Contains(args, assignment)
	}
	v.values["@"] = name
	base := script{pos: r.pos, dir: m.dir, env: map[string]string{}}
	for name, value := range v.values {
		if v.exported[name] || m.exportAll && !slices.Contains([]string{"@", "MAKE", "MAKEFILE_LIST", "CURDIR"}, name) {
			base.env[name] = v.expand(value)
		}
	}
	if m.exportAll {
		base.envFiles = m.envFiles
	}
	for _, need := range r.needs {
		if m.rules[need] != nil {
			scripts = append(scripts, script{pos: r.pos, dir: m.dir, text: Quote(slices.Concat([]string{"make", need}, inherited)...)})
		}
	}
	for i, l := range r.recipe {
		base.pos, base.text = l.pos, recipeLine(v.expand(l.text))
		if m.oneShell && i > 0 {
			scripts[len(scripts)-1].text += "\n" + base.text
		} else {
			scripts = append(scripts, base)
		}
	}
	return scripts
}

// recipeLine drops the marks at the start of a line of a Makefile or justfile.
func recipeLine(text string) string {
	bare := strings.TrimLeft(text, "\t @+-")
	if strings.Contains(text[:len(text)-len(bare)], "-") {
		return "{ " + bare + "\n} || true"
	}
	return bare
}

// conditionals holds the ifeq blocks that are open.
type conditionals []struct{ active, taken bool }

func (c *conditionals) active() bool {
	for _, block := range *c {
		if !block.active {
			return false
		}
	}
	return true
}

var makeCondition = lazy.Regexp(`^(else\s*)?(?:if(n?)(eq|def)\b\s*(.*))?$`)

// take reports whether text is a conditional's line, and follows it.
func (c *conditionals) take(text string, v makeVariables) bool {
	if text == "endif" && len(*c) > 0 {
		*c = (*c)[:len(*c)-1]
		return true
	}
	match := makeCondition().FindStringSubmatch(text)
	if text == "" || match == nil {
		return false
	}
	holds := true
	switch match[3] {
	case "def":
		holds = v.values[match[4]] != ""
	case "eq":
		sides := append(splitArguments(strings.TrimSuffix(strings.TrimPrefix(match[4], "("), ")")), "")
		holds = strings.TrimSpace(v.expand(sides[0])) == strings.TrimSpace(v.expand(sides[1]))
	}
	if match[1] == "" || len(*c) == 0 {
		*c = append(*c, struct{ active, taken bool }{})
	}
	block := &(*c)[len(*c)-1]
	block.active = !block.taken && holds != (match[2] == "n")
	block.taken = block.taken || block.active
	return true
}

type makeVariables struct {
	values map[string]string
	// defaults marks those that the environment overrides.
	exported, defaults map[string]bool
}

func (v makeVariables) clone() makeVariables {
	return makeVariables{maps.Clone(v.values), maps.Clone(v.exported), maps.Clone(v.defaults)}
}

func (v makeVariables) assign(text string) (name string) {
	match := makeAssignment().FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	name, operator, value := match[2], match[3], match[4]
	v.exported[name] = v.exported[name] || match[1] != ""
	old, set := v.values[name]
	switch {
	case operator == "?=" && set:
		return name
	case operator == "+=":
		value = strings.TrimSpace(old + " " + value)
	case operator == "!=":
		value = "$(shell " + value + ")"
	default:
		value = strings.NewReplacer("$("+name+")", old, "${"+name+"}", old).Replace(value)
	}
	v.values[name], v.defaults[name] = value[:min(len(value), maxText)], operator == "?="
	return name
}

func (v makeVariables) expand(text string) string {
	return (&makeExpansion{values: v.values, left: 1000}).expand(text)
}

// makeExpansion counts references, since variables may refer to each other without end.
type makeExpansion struct {
	values map[string]string
	left   int
}

func (e *makeExpansion) expand(text string) string {
	var out strings.Builder
	for {
		before, after, _ := strings.Cut(text, "$")
		out.WriteString(before)
		if after == "" {
			return out.String()
		}
		reference, end := after[:1], 1
		if after[0] == '(' || after[0] == '{' {
			end = closing(after)
			reference = after[1:max(1, end-1)]
		}
		if e.left--; e.left < 0 || out.Len() > maxText {
			return Unknown
		}
		out.WriteString(e.reference(reference))
		text = after[end:]
	}
}

func (e *makeExpansion) reference(text string) string {
	function, rest, isCall := strings.Cut(text, " ")
	switch {
	case text == "$":
		return "$"
	case !isCall:
		return e.expand(e.values[e.expand(text)])
	case function == "shell":
		return "$(" + e.expand(rest) + ")" // left to the tracer
	}
	written := append(splitArguments(rest), "", "")
	argument := func(i int) string { return strings.TrimSpace(e.expand(written[i])) }
	words := func(i int, change func(string) string) string {
		list := strings.Fields(argument(i))
		for i, word := range list {
			list[i] = change(word)
		}
		return strings.Join(list, " ")
	}
	switch function {
	case "strip", "firstword", "lastword", "wildcard":
		return argument(0)
	case "abspath", "realpath":
		return path.Join(Root, resolve(resolve(".", e.values["CURDIR"]), argument(0)))
	case "dir":
		return path.Dir(argument(0)) + "/"
	case "addprefix":
		return words(1, func(word string) string { return e.expand(written[0]) + word })
	case "foreach":
		return words(1, func(word string) string { return e.with(map[string]string{argument(0): word}, written[2]) })
	case "subst":
		return strings.ReplaceAll(argument(2), argument(0), argument(1))
	case "if", "or":
		switch condition := argument(0); {
		case function == "or" && condition != "":
			return condition
		case function == "or" || condition != "":
			return argument(1)
		}
		return argument(2)
	case "call":
		parameters := map[string]string{}
		for i := range written {
			parameters[strconv.Itoa(i)] = argument(i)
		}
		return e.with(parameters, e.values[argument(0)])
	case "info", "warning", "eval":
		return ""
	}
	return Unknown
}

func (e *makeExpansion) with(more map[string]string, text string) string {
	outer := e.values
	e.values = merged(outer, more)
	defer func() { e.values = outer }()
	return e.expand(text)
}

// closing returns the length of the brackets that text starts with.
func closing(text string) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '(', '{':
			depth++
		case ')', '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// splitArguments splits at the commas that are not within brackets.
func splitArguments(text string) (arguments []string) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '(', '{':
			i += closing(text[i:]) - 1
		case ',':
			arguments, text, i = append(arguments, text[:i]), text[i+1:], -1
		}
	}
	return append(arguments, text)
}
