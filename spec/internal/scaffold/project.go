package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/lazy"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tasks"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// builder makes the profile of one suite.
type builder struct {
	*survey
	suite   *suite
	profile *Profile
	// services is empty if there is no stack, or it cannot be loaded.
	services *types.Project
	// disabled holds the services that no enabled Compose profile has.
	disabled []string
	// optionalFiles holds, by service, the env files that are missing and their stand-ins.
	optionalFiles map[string]string
	names         map[string]bool
}

func (s *survey) newBuilder(u *suite) *builder {
	p := &Profile{Files: u.files, composeProfiles: u.profiles, env: map[string]string{}}
	b := &builder{survey: s, suite: u, profile: p, services: &types.Project{}, optionalFiles: map[string]string{}, names: map[string]bool{}}
	p.env = b.variables(u.env, nil)
	return b
}

// ownVariable matches those that cuebox sets, or that bear on the caller's machine alone.
var ownVariable = lazy.Regexp(`^(@|COMPOSE_|CUEBOX_|DOCKER_(HOST|BUILDKIT|CONFIG)$|BUILDKIT_|(OLDPWD|PWD|PATH|HOME|SHELL|GITHUB_TOKEN)$)`)

// variables returns those of env that are not inherited. One whose value is not known is passed on from the caller.
func (b *builder) variables(env, inherited map[string]string) map[string]string {
	own := map[string]string{}
	for name, value := range env {
		value = strings.ReplaceAll(value, tasks.Root, "${CUEBOX_WORKSPACE}")
		switch old, set := inherited[name]; {
		case ownVariable().MatchString(name) || set && old == value || value == "" || strings.ContainsAny(name, "= \t"):
		case strings.Contains(value, tasks.Unknown) || strings.Contains(value, "\x00"):
			b.profile.passEnv = union(b.profile.passEnv, []string{name})
		default:
			own[name] = value
		}
	}
	return own
}

// load reads the stack, and makes up for what a fresh checkout lacks: env files, and variables that must be set.
func (b *builder) load(ctx context.Context) error {
	if b.suite.files == nil {
		return nil
	}
	b.findEnvFiles()
	b.allowMissingEnvFiles()
	var named []string
	for _, a := range b.suite.actions {
		named = slices.Concat(named, a.services())
	}
	loaded, err := b.loadWith(ctx, named)
	for err != nil && b.supplyVariables(err) {
		loaded, err = b.loadWith(ctx, named)
	}
	slices.Sort(b.profile.Gaps) // the loader meets the variables in any order
	if err != nil {
		return err
	}
	// A test service often sits in a Compose profile, to keep it out of `up`.
	if hidden := slices.DeleteFunc(slices.Clone(loaded.Disabled), func(name string) bool { return !namedForTests(name) }); len(hidden) > 0 && !b.suite.has(tests) {
		if wider, err := b.loadWith(ctx, slices.Concat(named, hidden)); err == nil && len(Suites(b.root, wider.Project)) > 0 {
			loaded = wider
		}
	}
	if len(loaded.Project.Services) == 0 && len(loaded.Disabled) > 0 {
		b.profile.composeProfiles = []string{"*"}
		b.profile.note("Every service is in a Compose profile, so all of those are enabled.")
		if loaded, err = b.loadWith(ctx, named); err != nil {
			return err
		}
	}
	b.services, b.disabled = loaded.Project, slices.Concat(loaded.Disabled, loaded.OnDemand)
	for _, name := range slices.Concat(b.services.ServiceNames(), loaded.Disabled) {
		b.names[name] = true
	}
	return nil
}

func (b *builder) loadWith(ctx context.Context, enable []string) (compose.Result, error) {
	nodes := func(texts []string) (list []*tree.Node) {
		for _, text := range texts {
			list = append(list, &tree.Node{Kind: tree.String, Text: text})
		}
		return list
	}
	p := b.profile
	request := compose.Request{Name: b.project, Files: nodes(p.Files), EnvFiles: nodes(p.envFiles), Profiles: nodes(p.composeProfiles), Enable: enable, Env: maps.Clone(p.env)}
	for _, service := range slices.Sorted(maps.Keys(b.optionalFiles)) {
		list, _ := tree.ParseFlag("init", b.optionalFiles[service])
		request.Overlay = tree.Merge(request.Overlay, tree.Nest(list, service, "env_file"))
	}
	return source.Bounded(ctx, p.Files[0], func() (compose.Result, error) { return b.loader.Load(ctx, request) })
}

// standIn returns the file that a missing one is copied from: by the suite itself, or by custom.
func (b *builder) standIn(file string) string {
	for _, a := range b.suite.actions {
		if operands := tasks.ParseFlags(a.Args, "", true).Operands; len(operands) == 3 && operands[0] == "cp" && a.Path(operands[2]) == file && b.root.Find(a.Path(operands[1])) != "" {
			return a.Path(operands[1])
		}
	}
	return b.example(file)
}

func (b *builder) findEnvFiles() {
	p, files := b.profile, b.suite.envFiles
	standard := path.Join(path.Dir(p.Files[0]), ".env")
	if len(files) == 0 && b.root.Find(standard) == "" && b.standIn(standard) != "" {
		files = []string{standard}
	}
	for _, file := range files {
		switch other := b.standIn(file); {
		case isInside(file) && b.root.Find(file) != "":
			p.envFiles = append(p.envFiles, file)
		case other != "":
			p.envFiles = append(p.envFiles, other)
			p.note("%s stands in for %s, which is not in the repository.", other, file)
		default:
			p.note("The env file %s is not in the repository, and was left out.", file)
		}
	}
}

// allowMissingEnvFiles makes each missing env_file of a service optional.
func (b *builder) allowMissingEnvFiles() {
	dir := path.Dir(b.profile.Files[0])
	for _, file := range b.profile.Files {
		text, _ := b.root.Read(file)
		documents, _ := tree.ParseYAML(file, text)
		for _, document := range documents {
			for _, service := range document.Get("services").Fields() {
				var items []string
				for _, written := range envFilesOf(document, service) {
					if full := path.Join(dir, written.Text); !strings.Contains(full, "$") && b.root.Find(full) == "" {
						items = append(items, fmt.Sprintf(`{"path": %q, "required": false}`, written.Text))
						if other := b.standIn(full); other != "" {
							items = append(items, fmt.Sprintf(`{"path": %q}`, tasks.Relative(dir, other)))
						}
					}
				}
				if len(items) > 0 {
					b.optionalFiles[service.Key] = "[" + strings.Join(items, ", ") + "]"
					b.profile.override(service.Key, "env_file", b.optionalFiles[service.Key], "These env files are not in the repository.")
				}
			}
		}
	}
}

// envFilesOf returns a service's env files, after those of the services in the same file that it extends.
func envFilesOf(document, service *tree.Node) (files []*tree.Node) {
	for range document.Get("services").Fields() { // a chain that is longer than that goes round
		files = slices.Concat(service.Get("env_file").Strings(), files)
		extends := service.Get("extends")
		if service = document.Get("services", cmp.Or(extends.Get("service"), extends).Value()); service == nil || extends.Get("file") != nil {
			break
		}
	}
	return files
}

// supplyVariables reports whether it gave a value to a required variable that the error names.
func (b *builder) supplyVariables(err error) (supplied bool) {
	problems, _ := errors.AsType[source.Problems](err)
	for _, problem := range problems {
		supplied = unsetVariable().MatchString(problem.Message) && b.profile.Avoid(problem) || supplied
	}
	return supplied
}

// services returns those that a compose command names.
func (a action) services() []string {
	operands := a.compose.flags.Operands
	switch {
	case a.is(ignored, unknown):
		return nil
	case a.compose.is("run", "exec"):
		return operands[:min(1, len(operands))]
	}
	return slices.Concat(a.compose.flags.All("--exit-code-from"), operands)
}

// ownSuites returns the services that are test suites, but for those of unit tests.
func (b *builder) ownSuites() []string {
	return slices.DeleteFunc(Suites(b.root, b.services), isOtherWork)
}
