// Package tasks reads what a repository says about running things: its Makefiles, justfiles,
// package scripts, tox environments, shell scripts and CI jobs. It works out which commands
// each would run, and runs none.
package tasks

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

const (
	// Unknown stands for text that only a real run would know.
	Unknown = "@@unknown@@"
	// Root stands for the absolute path of the repository.
	Root = "/@@root@@"
)

// Call is a command that would run.
type Call struct {
	Pos  source.Position
	Args []string
	// Text is the command for a shell. Input and Output are the parts of its pipeline before and after it.
	Text, Input, Output string
	// Redirections is the end of Text, if that sends the output to a file.
	Redirections string
	// Dir is relative to the repository, as are EnvFiles, the files of variables that were sourced.
	Dir      string
	EnvFiles []string
	// Env holds the variables that are exported to it, and Reads the caller's that Text uses.
	Env   map[string]string
	Reads []string
	// Task names the task or script that it runs, and Calls is what that would run.
	Task  string
	Calls []*Call
	// Optional is set if it may not run, or may fail. Polls is set if it is repeated until it succeeds.
	Optional, Polls, Background bool
	// HasMatrix is set for a CI job of which only the first row is followed.
	HasMatrix bool
}

// Any reports whether the call, or one below it, matches.
func (c *Call) Any(matches func(*Call) bool) bool {
	return matches(c) || slices.ContainsFunc(c.Calls, func(below *Call) bool { return below.Any(matches) })
}

// All yields the call and those below it.
func (c *Call) All(yield func(*Call) bool) { c.Any(func(c *Call) bool { return !yield(c) }) }

// Path returns a path that the call names, relative to the repository.
func (c *Call) Path(written string) string { return resolve(c.Dir, written) }

func resolve(dir, written string) string {
	if rest, ok := strings.CutPrefix(written, Root); ok {
		return path.Join(".", rest)
	}
	if path.IsAbs(written) {
		return written
	}
	return path.Join(dir, written)
}

// task is a named list of scripts.
type task struct {
	pos  source.Position
	name string
	// command runs it from dir. A CI job has none.
	command   []string
	dir       string
	hasMatrix bool
	// scripts is given the arguments after the name, and the variables that are exported to it.
	scripts func(args []string, env map[string]string) []script
}

// script is text for a shell of its own.
type script struct {
	pos      source.Position
	text     string
	dir      string
	env      map[string]string
	envFiles []string
	args     []string
}

// Repository holds the tasks of a repository.
type Repository struct {
	root  source.Root
	files []string
	tasks map[string][]task
	// texts holds the files that have been read.
	texts map[string]string
}

// Open takes the repository's files, as slash-separated relative paths.
func Open(root source.Root, files []string) *Repository {
	return &Repository{root: root, files: files, tasks: map[string][]task{}, texts: map[string]string{}}
}

// Calls returns a call for each task: first those that people run by name, then scripts, then CI jobs.
func (r *Repository) Calls() []*Call {
	var named, scripts, jobs []*Call
	for _, file := range r.files {
		for _, t := range r.tasksIn(file) {
			call := &Call{Pos: t.pos, Args: t.command, Text: Quote(t.command...), Dir: t.dir, Task: t.name, HasMatrix: t.hasMatrix}
			newTracer(r).enter(call, t, nil)
			switch {
			case t.command == nil:
				jobs = append(jobs, call)
			case t.pos.Line == 0:
				scripts = append(scripts, call)
			default:
				named = append(named, call)
			}
		}
	}
	return slices.Concat(named, scripts, jobs)
}

// tasksIn passes over a file that cannot be read: it is not the user's input, only a source of hints.
func (r *Repository) tasksIn(file string) []task {
	if known, ok := r.tasks[file]; ok {
		return known
	}
	var found []task
	switch name := strings.ToLower(path.Base(file)); {
	case name == "makefile" || name == "gnumakefile":
		found = r.readMakefile(file)
	case name == "justfile" || name == ".justfile":
		found = r.readJustfile(file)
	case name == "package.json" || name == "composer.json":
		found = r.readPackage(file)
	case name == "tox.ini":
		found = r.readToxINI(file)
	case name == "tox.toml" || name == "pyproject.toml":
		found = r.readToxTOML(file)
	case name == "taskfile.yml" || name == "taskfile.yaml":
		found = r.readTaskfile(file)
	case IsPipeline(file):
		found = r.readPipeline(file)
	case r.isScript(file):
		found = []task{r.shellScript(file, r.homeOf(file))}
	}
	r.tasks[file] = found
	return found
}

// find returns the task of that name in the first of the files that has it.
func (r *Repository) find(name, dir string, files ...string) (task, bool) {
	for _, file := range files {
		for _, t := range r.tasksIn(path.Join(dir, file)) {
			if t.name == name {
				return t, true
			}
		}
	}
	return task{}, false
}

func (r *Repository) text(file string) string {
	text, known := r.texts[file]
	if !known && !path.IsAbs(file) && !strings.HasPrefix(file, "../") {
		data, _ := r.root.Read(file)
		text = string(data)
		r.texts[file] = text
	}
	return text
}

func (r *Repository) has(file string) bool { return r.root.Find(file) != "" }

func (r *Repository) yaml(file string) *tree.Node {
	documents, err := tree.ParseYAML(file, []byte(r.text(file)))
	if err != nil || len(documents) == 0 {
		return nil
	}
	return documents[len(documents)-1]
}

func (r *Repository) isScript(file string) bool {
	switch path.Ext(file) {
	case ".sh", ".bash":
		return true
	case "":
		first, _, _ := strings.Cut(r.text(file), "\n")
		return shebang().MatchString(first)
	}
	return false
}

// homeOf guesses where a script is run from: its own folder if it names a YAML file there, or relies on a Compose file there.
func (r *Repository) homeOf(file string) string {
	dir, named := path.Dir(file), yamlFile().FindAllString(r.text(file), -1)
	if len(named) == 0 {
		named = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
	}
	if slices.ContainsFunc(named, func(name string) bool { return r.has(path.Join(dir, name)) }) {
		return dir
	}
	return "."
}

func (r *Repository) shellScript(file, dir string) task {
	pos := source.Position{File: file}
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	return task{pos: pos, name: name, dir: dir, command: []string{"bash", Relative(dir, file)}, scripts: func(args []string, _ map[string]string) []script {
		return []script{{pos: at(file, 1), text: r.text(file), dir: dir, args: append([]string{path.Join(Root, file)}, args...)}}
	}}
}

func at(file string, line int) source.Position { return source.Position{File: file, Line: line} }

// Relative returns the way from dir to file, both relative to the repository.
func Relative(dir, file string) string {
	up := ""
	for dir != "." && dir != "/" && !strings.HasPrefix(file+"/", dir+"/") {
		dir, up = path.Dir(dir), up+"../"
	}
	if dir != "." {
		file = strings.TrimPrefix(file+"/", dir+"/")
	}
	return path.Join(".", up, file)
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
