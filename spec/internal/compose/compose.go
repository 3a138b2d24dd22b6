// Package compose loads a Compose project as Docker Compose would, and keeps
// track of the files and variables that went into it.
package compose

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

// Request is what a profile says about its Compose project.
type Request struct {
	// Pos and Field say where, for problems that have no better place.
	Pos   source.Position
	Field string
	Name  string

	Files, EnvFiles, Profiles []*tree.Node
	// Discover means that files of the standard names are looked for.
	Discover bool
	// Overlay is a map of services to merge over the files.
	Overlay *tree.Node
	// Enable names services whose Compose profiles are enabled. Other names are ignored.
	Enable []string
	// Env and Secrets come before the caller's variables in interpolation.
	Env, Secrets map[string]string
}

// Result is a loaded project. Its paths, but for those within Project, are as [source.Root.Name] gives them.
type Result struct {
	Project                   *types.Project
	Files, EnvFiles, Profiles []string
	// Read holds every file that was read, and Disabled the services that were left out.
	Read, Disabled []string
	// OnDemand holds the services that only [Request.Enable] has enabled: those it names, and the others of their profiles.
	OnDemand  []string
	Variables []Variable
	// Outside holds the values that came by variables, and from env and label files.
	Outside   []string
	Positions map[string]source.Position
	Warnings  source.Problems
}

// job is one load.
type job struct {
	Request
	root      source.Root
	vars      *variables
	dir       string
	configs   []types.ConfigFile
	layers    []layer
	documents int
	// scanned holds what each file that was read costs, with all that it includes.
	scanned map[string]tree.Size
	// extended holds the file of the base of each service that extends one in another file.
	extended map[*tree.Node]string
	result   Result
	problems source.Problems
}

func load(ctx context.Context, root source.Root, environ []string, request Request) (loaded, error) {
	var j *job
	var err error
	logged := standardLog.capture(func() {
		j = &job{
			Request: request, root: root, vars: newVariables(request, environ), dir: string(root),
			scanned: map[string]tree.Size{}, extended: map[*tree.Node]string{},
		}
		j.readFiles()
		if err = j.problems.Err(); err == nil {
			err = j.spendOnExtends()
		}
		if err == nil {
			err = j.build(ctx)
		}
		if text := j.vars.excessive; text != "" {
			err = tooLarge(j.search(func(written string) bool { return written == text }))
		}
	})
	if err != nil {
		return loaded{}, j.explain(err)
	}
	j.result.Variables = j.vars.asked()
	for _, variable := range j.result.Variables {
		if variable.Source != "secret" && variable.Source != "sandbox" {
			j.result.Outside = append(j.result.Outside, variable.Value)
		}
	}
	j.result.Positions = j.positions()
	j.result.Warnings = source.Sorted(append(j.result.Warnings, j.warnings(logged)...))
	request.Env = maps.Clone(request.Env)
	return loaded{j.result, request, slices.Collect(maps.Keys(j.vars.uses))}, nil
}

// build runs compose-go, which panics on some files that its schema lets through.
func (j *job) build(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a value in the Compose files has the wrong type (%v)", cause)
		}
	}()
	details := types.ConfigDetails{WorkingDir: j.dir, ConfigFiles: j.configs, Environment: j.vars.mapping(j.passedThrough())}
	absolute := absolutePaths{}
	configure := func(o *loader.Options) {
		o.SetProjectName(j.Name, true)
		o.SkipResolveEnvironment, o.SkipResolveLabels = true, true
		o.Interpolate.Substitute = func(text string, scope template.Mapping) (string, error) {
			value, err := j.vars.substitute(text, scope)
			absolute.note(value)
			return value, err
		}
	}
	model, err := loader.LoadModelWithContext(ctx, details, configure)
	if err != nil {
		return err
	}
	services, _ := model["services"].(map[string]any)
	if len(services) > maxServices {
		return tooManyServices(j.Pos, len(services))
	}
	bindWorkspace(services)
	asked := j.askedProfiles()
	j.result.Profiles = j.enabledProfiles(asked, services)
	options := loader.ToOptions(&details, []func(*loader.Options){configure, loader.WithProfiles(j.result.Profiles)})
	project, err := toProject(model, options, details)
	if err != nil {
		return err
	}
	if err := j.checkReplicas(project); err != nil {
		return err
	}
	j.checkProfiles(project)
	j.checkCommands(project)
	if err := j.resolveEnvironments(project); err != nil {
		return err
	}
	absolute.restore(project, string(j.root))
	j.narrow(project)
	for _, name := range project.ServiceNames() {
		if !project.Services[name].HasProfile(asked) {
			j.result.OnDemand = append(j.result.OnDemand, name)
		}
	}
	return nil
}

// askedProfiles returns the profiles that the spec lists, or else those of COMPOSE_PROFILES.
func (j *job) askedProfiles() (asked []string) {
	for _, profile := range j.Profiles {
		asked = append(asked, profile.Text)
	}
	if len(asked) == 0 {
		return strings.FieldsFunc(j.vars.setting("COMPOSE_PROFILES"), func(r rune) bool { return r == ',' || r == ' ' })
	}
	return asked
}

// enabledProfiles returns the profiles that are asked for, and those of the services that the spec names.
func (j *job) enabledProfiles(asked []string, services map[string]any) []string {
	enabled := slices.Clone(asked)
	for _, name := range j.Enable {
		service, _ := services[name].(map[string]any)
		written, _ := service["profiles"].([]any)
		var own []string
		for _, profile := range written {
			own = append(own, fmt.Sprint(profile))
		}
		if !slices.ContainsFunc(asked, func(profile string) bool { return profile == "*" || slices.Contains(own, profile) }) {
			enabled = append(enabled, own...)
		}
	}
	slices.Sort(enabled)
	return slices.Compact(enabled)
}

// narrow drops what the enabled services do not use, the caller's environment above all.
func (j *job) narrow(project *types.Project) {
	j.result.Disabled = slices.Sorted(maps.Keys(project.DisabledServices))
	all := project.Environment
	project.DisabledServices, project.Environment = nil, nil
	project = project.WithoutUnnecessaryResources()
	project.Environment = types.Mapping{}
	keep := func(name string) {
		if value, ok := all[name]; ok {
			project.Environment[name] = value
		}
	}
	for _, secret := range project.Secrets {
		keep(secret.Environment)
	}
	for _, config := range project.Configs {
		keep(config.Environment)
	}
	for _, file := range j.result.Files {
		project.ComposeFiles = append(project.ComposeFiles, j.root.Abs(filepath.FromSlash(file)))
	}
	j.result.Project = project
}
