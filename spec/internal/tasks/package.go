package tasks

import (
	"cmp"
	"path"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// readPackage reads the scripts of a package.json or composer.json.
func (r *Repository) readPackage(file string) (found []task) {
	document, err := tree.ParseJSON(file, []byte(r.text(file)))
	if err != nil {
		return nil
	}
	dir, all, tool := path.Dir(file), document.Get("scripts"), "composer"
	if path.Base(file) == "package.json" {
		tool = r.packageManager(dir)
	}
	for _, field := range all.Fields() {
		pos := at(file, field.Pos.Line)
		found = append(found, task{pos: pos, name: field.Key, dir: dir, command: []string{tool, "run", field.Key}, scripts: func(args []string, _ map[string]string) (scripts []script) {
			add := func(text string) {
				scripts = append(scripts, script{pos: pos, text: text, dir: dir, env: binPath(dir, tool)})
			}
			if all.Get("pre"+field.Key) != nil {
				add(Quote(tool, "run", "pre"+field.Key))
			}
			for _, command := range field.Strings() {
				text := strings.Replace(command.Text, "@php ", "php ", 1)
				if other, ok := strings.CutPrefix(text, "@"); ok {
					text = "composer run " + other
				}
				add(text + " " + Quote(args...))
			}
			if all.Get("post"+field.Key) != nil {
				add(Quote(tool, "run", "post"+field.Key))
			}
			return scripts
		}})
	}
	return found
}

// BinFolder is the variable in [Call.Env] that names a folder which the task's tool adds to PATH.
const BinFolder = "@bin"

func binPath(dir, tool string) map[string]string {
	if tool == "composer" {
		return map[string]string{BinFolder: path.Join(Root, dir, "vendor/bin")}
	}
	return map[string]string{BinFolder: path.Join(Root, dir, "node_modules/.bin")}
}

func (r *Repository) packageManager(dir string) string {
	for _, lock := range [][2]string{{"pnpm-lock.yaml", "pnpm"}, {"yarn.lock", "yarn"}, {"bun.lock", "bun"}, {"bun.lockb", "bun"}} {
		if r.has(path.Join(dir, lock[0])) || r.has(lock[0]) {
			return lock[1]
		}
	}
	return "npm"
}

// packageFolder returns the folder of the workspace member that has this name or path.
func (r *Repository) packageFolder(dir, member string) string {
	for _, file := range r.files {
		if path.Base(file) == "package.json" {
			if document, err := tree.ParseJSON(file, []byte(r.text(file))); err == nil && document.Get("name").Value() == member {
				return path.Dir(file)
			}
		}
	}
	return resolve(dir, member)
}

func (r *Repository) readTaskfile(file string) (found []task) {
	document, home := r.yaml(file), path.Dir(file)
	for _, field := range document.Get("tasks").Fields() {
		pos := at(file, field.Pos.Line)
		found = append(found, task{pos: pos, name: field.Key, dir: home, command: []string{"task", field.Key}, scripts: func(args []string, _ map[string]string) (scripts []script) {
			root := path.Join(Root, home)
			values := merged(variables(document.Get("vars")), variables(field.Get("vars")), map[string]string{"CLI_ARGS": Quote(args...), "ROOT_DIR": root, "TASKFILE_DIR": root})
			env := merged(variables(document.Get("env")), variables(field.Get("env")))
			for name, value := range env {
				env[name] = fillTemplate(value, values)
			}
			for _, need := range field.Get("deps").Items() {
				scripts = append(scripts, script{pos: pos, dir: home, text: Quote("task", cmp.Or(need.Get("task").Value(), need.Value()))})
			}
			commands := cmp.Or(field.Get("cmds"), field.Get("cmd"), field)
			for _, command := range append([]*tree.Node{commands}, commands.Items()...) {
				s := script{pos: command.Pos, dir: resolve(home, fillTemplate(field.Get("dir").Value(), values)), env: env}
				s.text = fillTemplate(cmp.Or(command.Get("cmd").Value(), command.Value()), values)
				if command.Get("task") != nil {
					s.text, s.dir = Quote("task", command.Get("task").Value()), home
				}
				scripts = append(scripts, s)
			}
			return scripts
		}})
	}
	return found
}

// fillTemplate replaces {{.NAME}} and {{.NAME | default "VALUE"}}, in values too.
func fillTemplate(text string, values map[string]string) string {
	for range 3 {
		text = interpolation().ReplaceAllStringFunc(text[:min(len(text), maxText)], func(reference string) string {
			name, fallback, _ := strings.Cut(reference[2:len(reference)-2], "| default")
			if value, ok := values[strings.Trim(name, " .")]; ok && !strings.Contains(value, reference) {
				return value[:min(len(value), maxText/64)]
			}
			return cmp.Or(strings.Trim(fallback, ` "`), Unknown)
		})
	}
	return text
}

// variables reads a map of values, or a list of NAME=VALUE or of names with values.
func variables(n *tree.Node) map[string]string {
	values := map[string]string{}
	for _, field := range n.Fields() {
		values[field.Key] = cmp.Or(field.Get("value"), field).Value()
		if field.Get("sh") != nil {
			values[field.Key] = "$(" + field.Get("sh").Value() + ")"
		}
	}
	for _, item := range n.Items() {
		if name, value, ok := strings.Cut(item.Value(), "="); ok {
			values[name] = value
		} else if name := item.Get("name").Value(); name != "" {
			values[name] = item.Get("value").Value()
		}
	}
	return values
}
