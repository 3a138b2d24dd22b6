package monorepo

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// input is something that a run reads.
type input struct {
	// why completes "FILE changed".
	why string
	// covers takes an absolute path, which may be a whole submodule's.
	covers func(file string) bool
}

// Touched says how one of the changed paths, which are absolute, could alter a plan's verdict; or "".
func Touched(ctx context.Context, p *plan.Plan, changed []string) string {
	if len(changed) == 0 {
		return ""
	}
	if why := firstTouched(p, inputsOf(p), changed); why != "" {
		return why
	}
	// Looking for links costs a walk, so it comes last.
	links, err := workspace.OutsideLinks(ctx, workspace.Options{Source: p.Dir})
	if err != nil {
		return "its links cannot be followed: " + err.Error()
	}
	var targets []input
	for _, link := range links {
		targets = append(targets, pathInput(p, link.Target, ", and the link "+link.Path+" leads there"))
	}
	return firstTouched(p, targets, changed)
}

func firstTouched(p *plan.Plan, inputs []input, changed []string) string {
	for _, in := range inputs {
		var files []string
		for _, file := range changed {
			if in.covers(file) {
				files = append(files, relative(p, file))
			}
		}
		if len(files) > 0 {
			return redo.Describe(files) + in.why
		}
	}
	return ""
}

// inputsOf returns all that a plan may read, the most certain first.
func inputsOf(p *plan.Plan) []input {
	inputs := []input{pathInput(p, ".", "")}
	for _, file := range p.Watch.Files {
		inputs = append(inputs, pathInput(p, file, ", which the profile is read from"))
	}
	for _, secret := range p.Secrets {
		inputs = append(inputs, pathInput(p, secret.File, ", which holds a secret"))
	}
	var open []string
	for _, op := range p.Operations {
		inputs = append(inputs, operationInputs(p, op)...)
		if seesWorkspace(op) && len(sourcesOf(op)) == 0 {
			open = append(open, op.Name)
		}
	}
	inputs = append(inputs, input{", which may be part of the spec or the Compose project", func(file string) bool { return mayBeRead(p, file) }})
	if len(open) > 0 {
		whole := pathInput(p, topOf(p), "")
		inputs = append(inputs, input{fmt.Sprintf(", which is in the workspace, and %s declares no sources", open[0]), func(file string) bool {
			name := relative(p, file)
			// A pattern without ".." leaves out nothing beyond the spec's folder.
			return whole.covers(file) && !slices.ContainsFunc(p.Workspace.Exclude, func(glob string) bool {
				return strings.HasPrefix(glob, "../") && p.Workspace.Strategy != workspace.None && redo.Matches([]string{glob}, name)
			})
		}})
	}
	return inputs
}

func operationInputs(p *plan.Plan, op plan.Operation) (inputs []input) {
	var containers []runners.Container
	switch {
	case op.Build != nil:
		files := []string{op.Build.Context, op.Build.Dockerfile}
		for _, secret := range op.Build.Secrets {
			files = append(files, secret.File)
		}
		for _, file := range files {
			inputs = append(inputs, pathInput(p, file, ", which "+op.Name+" is built from"))
		}
	case op.Volume != nil:
		inputs = append(inputs, pathInput(p, op.Volume.Options["device"], ", which the volume "+op.Name+" shows"))
	case op.Create != nil:
		containers = append(containers, op.Create.Container)
	case op.Start != nil:
		for _, hook := range op.Start.Before {
			containers = append(containers, hook.Container)
		}
	case op.Step != nil && op.Step.OneOff != nil && op.Step.OneOff.Service != "":
		containers = append(containers, op.Step.OneOff.Container)
	}
	for _, container := range containers {
		for _, mount := range container.Mounts {
			if mount.Type == runners.MountBind {
				inputs = append(inputs, pathInput(p, mount.Source, ", which "+op.Name+" mounts"))
			}
		}
	}
	for _, glob := range sourcesOf(op) {
		fixed := glob[:strings.IndexAny(glob+"*", "*?[{")]
		inputs = append(inputs, input{", which is among the sources of " + op.Name, func(file string) bool {
			name := relative(p, file)
			return strings.HasPrefix(glob, "../") && (redo.Matches([]string{glob}, name) || strings.HasPrefix(fixed, name+"/"))
		}})
	}
	return inputs
}

// seesWorkspace reports whether an operation is a step or process that can read all of the workspace.
func seesWorkspace(op plan.Operation) bool {
	return op.Process != nil || op.Step != nil && op.Stage != plan.Teardown && op.Step.Container == "" && (op.Step.OneOff == nil || op.Step.OneOff.Service == "")
}

func sourcesOf(op plan.Operation) []string {
	switch {
	case op.Step != nil:
		return op.Step.Sources
	case op.Process != nil:
		return op.Process.Sources
	}
	return nil
}

// mayBeRead is for the files that are gone, and so are not among the plan's: one of an imported CUE package, an .env, an override file.
func mayBeRead(p *plan.Plan, file string) bool {
	name := filepath.Base(file)
	if module, _, ok := strings.Cut(filepath.ToSlash(file), "/cue.mod/"); ok && within(p.Dir, filepath.FromSlash(module)) {
		return true
	}
	return slices.ContainsFunc(p.Watch.Files, func(read string) bool {
		beside := filepath.Dir(absolute(p, read)) == filepath.Dir(file)
		return beside && (path.Ext(read) == ".cue" && path.Ext(name) == ".cue" || strings.HasPrefix(name, ".env") || strings.Contains(name, "compose.override."))
	})
}

// topOf returns the folder of the checkout that the workspace holds.
func topOf(p *plan.Plan) string {
	if repo, ok := git.Find(p.Dir); ok && p.Workspace.Strategy == workspace.GitWorktree && p.Workspace.Root == "" {
		return repo.Dir
	}
	return filepath.Join(p.Dir, p.Workspace.Root)
}

// pathInput takes a path as a plan has it. An empty one covers nothing.
func pathInput(p *plan.Plan, planned, why string) input {
	written := absolute(p, planned)
	target, err := filepath.EvalSymlinks(written)
	overlaps := func(a, b string) bool { return within(a, b) || within(b, a) }
	return input{why, func(file string) bool {
		return planned != "" && (overlaps(file, written) || err == nil && overlaps(file, target))
	}}
}

func absolute(p *plan.Plan, planned string) string {
	file := filepath.FromSlash(symbol.Values{plan.WorkspaceDir: p.Dir, plan.SourceDir: p.Dir}.String(planned))
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(p.Dir, file)
}

func relative(p *plan.Plan, file string) string {
	name, _ := filepath.Rel(p.Dir, file) // both are absolute
	return filepath.ToSlash(name)
}

func within(file, dir string) bool {
	return pathutil.Within(filepath.ToSlash(file), filepath.ToSlash(dir))
}
