package tasks

import (
	"cmp"
	"path"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
)

// ToxEnvironment is the variable in [Call.Env] that names the tox environment in which the call runs.
const ToxEnvironment = "@tox"

var (
	toxSection      = lazy.Regexp(`^\[(.*)\]`)
	toxKey          = lazy.Regexp(`^(\w+)\s*=(?s:(.*))`)
	toxSubstitution = lazy.Regexp(`\{(posargs|env:\w+|toxinidir|tox_root|envpython|env_python)(?::([^{}]*))?\}`)
)

// toxEnvironment holds the lines of each key, spelt without underscores.
type toxEnvironment struct {
	pos  source.Position
	name string
	keys map[string][]line
}

func (r *Repository) readToxINI(file string) (found []task) {
	var sections []toxEnvironment
	var base toxEnvironment
	key := ""
	for _, l := range logicalLines(file, r.text(file)) {
		if match := toxSection().FindStringSubmatch(l.text); match != nil {
			sections = append(sections, toxEnvironment{l.pos, match[1], map[string][]line{}})
			if match[1] == "testenv" {
				base = sections[len(sections)-1]
			}
			continue
		}
		if match := toxKey().FindStringSubmatch(l.text); match != nil {
			key, l.text = strings.ReplaceAll(match[1], "_", ""), match[2]
		}
		if l.text = strings.TrimSpace(l.text); len(sections) > 0 && l.text != "" {
			keys := sections[len(sections)-1].keys
			keys[key] = append(keys[key], l)
		}
	}
	for _, section := range sections {
		if name, ok := strings.CutPrefix(section.name, "testenv"); ok {
			section.name = cmp.Or(strings.TrimPrefix(name, ":"), "py")
			found = append(found, section.task(base))
		}
	}
	return found
}

type toxTable struct {
	Env map[string]struct {
		Pre      [][]string        `toml:"commands_pre"`
		Commands [][]string        `toml:"commands"`
		Post     [][]string        `toml:"commands_post"`
		SetEnv   map[string]string `toml:"set_env"`
	}
}

func (r *Repository) readToxTOML(file string) (found []task) {
	var document struct {
		toxTable
		Tool struct{ Tox toxTable }
	}
	meta, err := toml.Decode(r.text(file), &document)
	if err != nil {
		return nil
	}
	if document.Env == nil {
		document.Env = document.Tool.Tox.Env
	}
	for _, key := range meta.Keys() {
		name := key[len(key)-1]
		table, ok := document.Env[name]
		if !ok || len(key) < 2 || key[len(key)-2] != "env" {
			continue
		}
		before, _, _ := strings.Cut(r.text(file), "env."+name)
		e := toxEnvironment{at(file, 1+strings.Count(before, "\n")), name, map[string][]line{}}
		for key, commands := range map[string][][]string{"commandspre": table.Pre, "commands": table.Commands, "commandspost": table.Post} {
			for _, command := range commands {
				e.keys[key] = append(e.keys[key], line{e.pos, strings.ReplaceAll(Quote(command...), "'{posargs}'", "{posargs}")})
			}
		}
		for name, value := range table.SetEnv {
			e.keys["setenv"] = append(e.keys["setenv"], line{e.pos, name + "=" + value})
		}
		found = append(found, e.task(toxEnvironment{}))
	}
	return found
}

func (e toxEnvironment) task(base toxEnvironment) task {
	home := path.Dir(e.pos.File)
	return task{pos: e.pos, name: e.name, dir: home, command: []string{"tox", "-e", e.name}, scripts: func(args []string, _ map[string]string) (scripts []script) {
		lines := func(key string) (filled []line) {
			written, ok := e.keys[key]
			if !ok {
				written = base.keys[key]
			}
			for _, l := range written {
				filled = append(filled, line{l.pos, substituteTox(l.text, home, args)})
			}
			return filled
		}
		dir, env := home, map[string]string{ToxEnvironment: e.name}
		for _, l := range lines("changedir") {
			dir = resolve(home, l.text)
		}
		for _, l := range lines("setenv") {
			if name, value, ok := strings.Cut(l.text, "="); ok {
				env[strings.TrimSpace(name)] = strings.TrimSpace(value)
			}
		}
		for _, key := range []string{"commandspre", "commands", "commandspost"} {
			for _, l := range lines(key) {
				scripts = append(scripts, script{pos: l.pos, text: recipeLine(l.text), dir: dir, env: env})
			}
		}
		return scripts
	}}
}

func substituteTox(text, home string, args []string) string {
	return toxSubstitution().ReplaceAllStringFunc(text, func(reference string) string {
		switch match := toxSubstitution().FindStringSubmatch(reference); match[1] {
		case "posargs":
			return cmp.Or(Quote(args...), match[2])
		case "toxinidir", "tox_root":
			return path.Join(Root, home)
		case "envpython", "env_python":
			return "python"
		default:
			return match[2]
		}
	})
}
