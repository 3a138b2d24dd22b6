package tasks

import (
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/lazy"
)

var (
	justAssignment = lazy.Regexp(`^(export\s+)?([\w-]+)\s*:=\s*(.*)$`)
	justRecipe     = lazy.Regexp(`^@?([\w-]+)((?:\s+[*+$]*[\w-]+(?:=(?:"[^"]*"|'[^']*'|[\w-]+))?)*)\s*:([^=].*|)$`)
	justParameter  = lazy.Regexp(`([*+$]*)([\w-]+)(?:=("[^"]*"|'[^']*'|[\w-]+))?`)
	justNeed       = lazy.Regexp(`\([^)]*\)|[\w-]+|&&`)
	justFolder     = lazy.Regexp(`^\[working-directory[:(]\s*["'](.*)["']`)
	justImport     = lazy.Regexp(`^import\??\s+["'](.*)["']`)
	justToken      = lazy.Regexp("\"[^\"]*\"|'[^']*'|`[^`]*`|[\\w-]+(?:\\([^)]*\\))?|\\S")
	interpolation  = lazy.Regexp(`\{\{(.*?)\}\}`)
)

// justfile holds the variables of a justfile.
type justfile struct {
	dir              string
	values, exported map[string]string
	exportAll        bool
	envFiles         []string
}

type recipe struct {
	header                 line
	dir, parameters, needs string
	body                   []line
}

func (r *Repository) readJustfile(file string) (found []task) {
	j := &justfile{dir: path.Dir(file), values: map[string]string{}, exported: map[string]string{}}
	lines := logicalLines(file, r.text(file))
	for _, l := range slices.Clone(lines) {
		if match := justImport().FindStringSubmatch(l.text); match != nil {
			imported := path.Join(j.dir, match[1])
			lines = append(lines, logicalLines(imported, r.text(imported))...)
		}
	}
	current, dir := &recipe{}, j.dir
	for _, l := range lines {
		text := makeComment().ReplaceAllString(l.text, "")
		if strings.HasPrefix(l.text, " ") || strings.HasPrefix(l.text, "\t") {
			current.body = append(current.body, l)
		} else if match := justAssignment().FindStringSubmatch(text); match != nil {
			j.values[match[2]] = j.evaluate(match[3], j.values)
			if match[1] != "" {
				j.exported[match[2]] = j.values[match[2]]
			}
		} else if match := justFolder().FindStringSubmatch(text); match != nil {
			dir = path.Join(j.dir, match[1])
		} else if match := justRecipe().FindStringSubmatch(text); match != nil {
			one := &recipe{header: l, dir: dir, parameters: match[2], needs: match[3]}
			current, dir = one, j.dir
			found = append(found, task{
				pos: l.pos, name: match[1], dir: j.dir, command: []string{"just", match[1]},
				scripts: func(args []string, _ map[string]string) []script { return j.scripts(one, args) },
			})
		} else if env := path.Join(j.dir, ".env"); strings.HasPrefix(text, "set dotenv-load") && r.has(env) {
			j.envFiles = []string{env}
		} else if strings.HasPrefix(text, "set export") {
			j.exportAll = true
		}
	}
	return found
}

func (j *justfile) scripts(r *recipe, args []string) []script {
	values, env := merged(j.values), merged(j.exported)
	for i, parameter := range justParameter().FindAllStringSubmatch(r.parameters, -1) {
		marks, name := parameter[1], parameter[2]
		switch {
		case i < len(args) && strings.ContainsAny(marks, "*+"):
			values[name] = strings.Join(args[i:], " ")
		case i < len(args):
			values[name] = args[i]
		case parameter[3] != "" || strings.Contains(marks, "*"):
			values[name] = j.evaluate(parameter[3], values)
		default:
			values[name] = Unknown
		}
		if strings.Contains(marks, "$") {
			env[name] = values[name]
		}
	}
	if j.exportAll {
		env = values
	}
	var body []script
	isScript := len(r.body) > 0 && strings.HasPrefix(strings.TrimSpace(r.body[0].text), "#!")
	for i, l := range r.body {
		text := interpolation().ReplaceAllStringFunc(l.text, func(text string) string { return j.evaluate(text[2:len(text)-2], values) })
		if isScript && i > 0 {
			body[0].text += "\n" + text
		} else {
			body = append(body, script{pos: l.pos, text: recipeLine(text), dir: r.dir, env: env, envFiles: j.envFiles, args: append([]string{"just"}, args...)})
		}
	}
	var scripts []script
	for _, need := range justNeed().FindAllString(r.needs, -1) {
		if need == "&&" {
			scripts, body = append(scripts, body...), nil
			continue
		}
		words := justToken().FindAllString(strings.Trim(need, "()"), -1)
		for i := 1; i < len(words); i++ {
			words[i] = j.evaluate(words[i], values)
		}
		scripts = append(scripts, script{pos: r.header.pos, dir: j.dir, text: "just " + Quote(words...)})
	}
	return append(scripts, body...)
}

// evaluate knows strings, variables, + and /, and the defaults of the environment's variables.
func (j *justfile) evaluate(expression string, values map[string]string) (value string) {
	for _, token := range justToken().FindAllString(expression, -1) {
		known, isVariable := values[token]
		_, fallback, hasFallback := strings.Cut(token, ",")
		switch {
		case len(value) > maxText:
			return Unknown
		case token == "+":
		case token == "/":
			value += "/"
		case isVariable:
			value += known
		case len(token) > 1 && token[0] == '`':
			value += "$(" + token[1:len(token)-1] + ")"
		case len(token) > 1 && (token[0] == '"' || token[0] == '\''):
			value += token[1 : len(token)-1]
		case token == "justfile_directory()" || token == "justfile_dir()":
			value += path.Join(Root, j.dir)
		case strings.HasPrefix(token, "env") && hasFallback:
			value += j.evaluate(strings.TrimSuffix(fallback, ")"), values)
		default:
			return Unknown
		}
	}
	return value
}
