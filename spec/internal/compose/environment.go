package compose

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// readEnvFiles adds and returns the variables of the project's env files. A later file wins over an earlier one, and all else over both.
func (j *job) readEnvFiles() map[string]Variable {
	files := j.EnvFiles
	if standard := j.root.Find(filepath.Join(j.dir, ".env")); len(files) == 0 && standard != "" && j.root.Check(standard) == nil {
		files = j.nodes([]string{standard})
	}
	fromFiles := map[string]Variable{}
	for _, file := range files {
		values, err := j.parseEnvFile(file.Text, "", func(name string) (string, bool) {
			if _, ok := j.vars.find(name); ok {
				return j.vars.lookup(name)
			}
			earlier, ok := fromFiles[name]
			return earlier.Value, ok
		})
		if err != nil {
			source.Add(&j.problems, file.Pos, j.Field+".env_files", err)
		}
		j.result.EnvFiles = append(j.result.EnvFiles, j.root.Name(file.Text))
		for name, value := range values {
			fromFiles[name] = Variable{name, value, j.root.Name(file.Text)}
		}
	}
	for name, variable := range fromFiles {
		if _, ok := j.vars.values[name]; !ok {
			j.vars.values[name] = variable
		}
	}
	return fromFiles
}

func (j *job) parseEnvFile(path, format string, lookup dotenv.LookupFn) (map[string]string, error) {
	if j.vars.budget.exceeded() {
		return nil, nil // That has been reported.
	}
	text, err := j.read(path)
	if err != nil {
		return nil, err
	}
	name := j.root.Name(path)
	if !j.vars.budget.spend(tree.Size{Values: 1 + int64(bytes.Count(text, []byte("="))), Bytes: int64(len(text))}) {
		return nil, tooLarge(source.Position{File: name})
	}
	switch format {
	case "raw":
		values := parseRaw(string(text), j.vars.budget.metered(lookup))
		if j.vars.budget.exceeded() {
			return nil, tooLarge(source.Position{File: name})
		}
		return values, nil
	case "", dotenv.DotEnv:
		return j.parseDotEnv(name, string(text), lookup)
	}
	return nil, fmt.Errorf(`unknown env file format %q: leave it out, or write "raw"`, format)
}

var (
	// statement matches a comment, an assignment whose quoted value may span lines, or else the rest of a line.
	statement = regexp.MustCompile(`^[^\S\n]*#.*\n?|^[^=:\n]*[=:][\t\v\f\r \x85\xa0]*(?s:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|^.*\n?`)
	// dotenvLine is the line in an error of compose-go's, which counts from the start of the statement.
	dotenvLine = regexp.MustCompile(`^line \d+: `)
)

// parseDotEnv gives compose-go one statement at a time. That way every error has a line,
// and a value that is made of earlier ones is paid for before it is built.
func (j *job) parseDotEnv(file, text string, lookup dotenv.LookupFn) (map[string]string, error) {
	values := map[string]string{}
	metered := j.vars.budget.metered(func(name string) (string, bool) {
		if value, ok := lookup(name); ok {
			return value, true
		}
		value, ok := values[name]
		return value, ok
	})
	for pos := (source.Position{File: file, Line: 1}); text != ""; {
		next := statement.FindString(text)
		if !j.vars.budget.spendOnTemplate(next) {
			return nil, tooLarge(pos)
		}
		parsed, err := dotenv.UnmarshalWithLookup(next, metered)
		if j.vars.budget.exceeded() {
			return nil, tooLarge(pos)
		}
		if err != nil {
			return nil, source.Problems{{Pos: pos, Message: dotenvLine.ReplaceAllString(err.Error(), ""), Fix: "write each line as NAME=VALUE"}}
		}
		maps.Copy(values, parsed)
		text, pos.Line = text[len(next):], pos.Line+strings.Count(next, "\n")
	}
	return values, nil
}

// parseRaw reads the format of `docker run --env-file`, which has no quoting or interpolation.
func parseRaw(text string, lookup dotenv.LookupFn) map[string]string {
	values := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		if line = strings.TrimLeft(line, " \t"); line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			value, ok = lookup(name)
		}
		if ok {
			values[name] = value
		}
	}
	return values
}

// resolveEnvironments folds each service's env and label files into it. compose-go
// can, but would neither decode the files nor say which variables they use.
func (j *job) resolveEnvironments(project *types.Project) error {
	passed := j.passedThrough()
	var problems source.Problems
	for name, service := range project.Services {
		j.recordPassed(service, passed)
		containers := []*types.ContainerSpec{&service.ContainerSpec}
		for i := range service.PreStart {
			containers = append(containers, &service.PreStart[i].ContainerSpec)
		}
		for _, container := range containers {
			if err := j.resolveEnvironment(container); err != nil {
				source.Add(&problems, cmp.Or(j.locate("", "services", name, "env_file"), j.Pos), tree.Join("services", name)+".env_file", err)
			}
			if err := j.resolveLabels(container); err != nil {
				source.Add(&problems, cmp.Or(j.locate("", "services", name, "label_file"), j.Pos), tree.Join("services", name)+".label_file", err)
			}
		}
		project.Services[name] = service
	}
	return problems.Err()
}

func (j *job) resolveEnvironment(container *types.ContainerSpec) error {
	own := container.Environment.Resolve(j.vars.lookup)
	for _, value := range own {
		// One large variable can be passed through to every service.
		if value != nil && !j.vars.budget.exceeded() && !j.vars.budget.spend(tree.Size{Bytes: int64(len(*value))}) {
			return tooLarge(source.Position{})
		}
	}
	merged := own.ToMapping()
	for _, file := range container.EnvFiles {
		if !bool(file.Required) && j.root.Find(file.Path) == "" {
			continue
		}
		values, err := j.parseEnvFile(file.Path, file.Format, func(name string) (string, bool) {
			if _, ok := j.vars.find(name); ok {
				return j.vars.lookup(name)
			}
			if value := own[name]; value != nil {
				return *value, true
			}
			value, ok := merged[name]
			return value, ok
		})
		if err != nil {
			return err
		}
		maps.Copy(merged, values)
		j.result.Outside = slices.AppendSeq(j.result.Outside, maps.Values(values))
	}
	container.Environment, container.EnvFiles = merged.ToMappingWithEquals().OverrideBy(own), nil
	return nil
}

func (j *job) resolveLabels(container *types.ContainerSpec) error {
	if len(container.LabelFiles) == 0 {
		return nil
	}
	labels := types.Labels{}
	for _, file := range container.LabelFiles {
		values, err := j.parseEnvFile(file, "", types.Mapping(labels).Resolve)
		if err != nil {
			return err
		}
		maps.Copy(labels, values)
		j.result.Outside = slices.AppendSeq(j.result.Outside, maps.Values(values))
	}
	maps.Copy(labels, container.Labels)
	container.Labels = labels
	return nil
}

// passedThrough returns the names that any file lists without a value, to be taken from outside.
func (j *job) passedThrough() []string {
	var names []string
	for _, l := range j.layers {
		for _, service := range l.Get("services").Fields() {
			names = append(append(names, bareNames(service.Get("environment"))...), bareNames(service.Get("build", "args"))...)
		}
		for _, resource := range slices.Concat(l.Get("secrets").Fields(), l.Get("configs").Fields()) {
			if name, _ := j.vars.preview(resource.Get("environment").Value()); name != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func bareNames(variables *tree.Node) []string {
	var names []string
	for _, item := range variables.Items() {
		if !strings.Contains(item.Text, "=") {
			names = append(names, item.Text)
		}
	}
	for _, field := range variables.Fields() {
		if field.Kind == tree.Null {
			names = append(names, field.Key)
		}
	}
	return names
}

// recordPassed records the variables that compose-go has filled in for a service.
func (j *job) recordPassed(service types.ServiceConfig, passed []string) {
	lists := []types.MappingWithEquals{service.Environment}
	if service.Build != nil {
		lists = append(lists, service.Build.Args)
	}
	for _, name := range passed {
		for _, list := range lists {
			value := list[name]
			if found, ok := j.vars.find(name); value != nil && ok && found.Value == *value {
				j.vars.lookup(name)
			} else if value != nil && !ok {
				j.vars.recordIncluded(name, *value)
			}
		}
	}
}
