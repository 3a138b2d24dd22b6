package plan

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/script"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// addValidation adds the validate steps: all of them, unless only is set.
func (l *stepLowerer) addValidation(only *Only) {
	stage := l.profile.Validate
	if only != nil {
		stage.Steps = l.narrowed(only.Steps)
	}
	l.addSteps(Validate, stage)
	for _, step := range stage.Steps {
		n := l.graph.byID[operationID(KindStep, step.Name)]
		n.Step.Tests = Tests{Reports: step.Tests.Reports, Files: step.Tests.Files}
		if len(step.Tests.Files) > 0 {
			base, _ := filepath.Rel(l.profile.Root, filepath.Join(l.profile.Root, l.testBase(n.Step, step))) // both are absolute
			if !filepath.IsLocal(base) {
				l.found.refuse(n.at, "a step with tests.files must start in the spec's folder or below it", "set its dir")
			}
			n.Step.Tests.Base = strings.TrimPrefix(path.Clean("/"+filepath.ToSlash(base)), "/")
			l.checkReads(n, script.ReadsAll, "its tests.files")
		}
		if only != nil && len(only.Arguments) > 0 && slices.Contains(only.Steps, step.Name) {
			n.Step.Arguments = only.Arguments
			l.checkReads(n, script.ReadsSome, `what follows "--"`)
		}
	}
}

// narrowed returns the validate steps of these names, with those that they need.
func (l *stepLowerer) narrowed(names []string) []spec.Step {
	steps := l.profile.Validate.Steps
	var known []string
	needs := map[string][]string{}
	for _, step := range steps {
		known, needs[step.Name] = append(known, step.Name), step.Needs
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			l.found.refuse(place{pos: spec.Position{File: "--step"}}, fmt.Sprintf("the profile %s has no validate step %q", l.profile.Name, name), spec.Suggest(name, known))
		}
	}
	wanted := map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !wanted[name] {
			wanted[name], queue = true, append(queue, needs[name]...)
		}
	}
	return slices.DeleteFunc(slices.Clone(steps), func(step spec.Step) bool { return !wanted[step.Name] })
}

// checkReads refuses a step that would drop its arguments, and run all its tests or only the first.
func (l *stepLowerer) checkReads(n *node, least script.Reading, what string) {
	step := n.Step
	how := `"$@"`
	if step.Shell == "powershell" {
		how = "@args"
	}
	switch args := step.Args; {
	case len(args) == 0:
		l.found.refuse(n.at, "the step runs its service's own command, which cannot be given "+what, "write the command under run")
	case step.Shell != "" && script.Reads(step.Shell, step.Text) < least:
		l.found.refuse(n.at, "the script would not get "+what+", as it never reads "+how, "put "+how+" where the test runner takes its files, or write run as a list")
	case step.Shell == "" && len(args) >= 3 && posixShell.MatchString(args[0]) && introducesScript(args[1]) &&
		(len(args) == 3 || script.Reads("sh", args[2]) < least):
		l.found.refuse(n.at, "the script after "+args[1]+" would not get all of "+what, `write run as a string, with "$@" where the test runner takes its files`)
	}
}

// testBase returns the folder of the repository that a step's working folder shows.
func (l *stepLowerer) testBase(lowered *Step, step spec.Step) string {
	var container runners.Container
	dir := step.Dir
	switch {
	case lowered.OneOff != nil:
		container, dir = lowered.OneOff.Container, lowered.OneOff.Container.Dir
	case lowered.Container != "":
		if create := l.graph.byID[operationID(KindCreate, step.Service)]; create != nil {
			container = create.Create.Container
		}
		if !path.IsAbs(dir) {
			dir = path.Join(container.Dir, dir)
		}
	default:
		return strings.TrimPrefix(dir, WorkspaceDir)
	}
	if base, bound := boundFolder(container.Mounts, dir); bound {
		return base
	}
	// The files were copied into the image, most likely as they lie in its context.
	base := "."
	if s := l.stack.services[step.Service]; s != nil && s.Build != nil {
		context, _ := filepath.Rel(l.profile.Root, s.Build.Context) // empty for a remote one, which holds no glob
		context = filepath.ToSlash(context)
		if !slices.ContainsFunc(step.Tests.Files, func(glob string) bool { return !strings.HasPrefix(path.Clean(glob), context+"/") }) {
			base = context
		}
	}
	if path.IsAbs(step.Dir) {
		return base
	}
	return path.Join(base, step.Dir)
}

// boundFolder returns the folder of the workspace that a container has at dir, if any.
func boundFolder(mounts []runners.Mount, dir string) (folder string, bound bool) {
	mounts = slices.SortedFunc(slices.Values(mounts), func(a, b runners.Mount) int { return cmp.Compare(len(b.Target), len(a.Target)) })
	for _, mount := range mounts {
		if rest, within := strings.CutPrefix(path.Clean(dir)+"/", path.Clean(mount.Target)+"/"); within {
			source, bound := strings.CutPrefix(mount.Source, WorkspaceDir)
			return path.Join("."+source, rest), bound && mount.Type == runners.MountBind
		}
	}
	return "", false
}
