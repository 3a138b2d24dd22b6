package engine

import (
	"context"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/redo"
	watcher "github.com/cuebox/cuebox/engine/internal/watch"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// watchedFiles is the watcher, and those of its news that have not yet reached the sandbox.
type watchedFiles struct {
	*watcher.Watcher
	options watcher.Options
	// tracked holds what git tracks although its patterns ignore it.
	tracked []string

	// failure is why unsynced is not current in the workspace, or unpushed on the host.
	unsynced, unpushed []string
	failure            error
}

func (w *watch) watchFiles(ctx context.Context) error {
	if w.plan.Workspace.Strategy == workspace.None {
		w.authors = w.newAuthors()
	}
	w.files = &watchedFiles{tracked: git.IgnoredYetTracked(ctx, w.plan.Dir)}
	return w.startWatcher(ctx, w.scope())
}

// startWatcher closes the old watcher, if any, only once the new one runs.
func (w *watch) startWatcher(ctx context.Context, options watcher.Options) error {
	noisy := options
	noisy.Notice = func(text string) { w.warnf("%s", text) }
	started, err := watcher.Start(ctx, noisy)
	if err != nil {
		return err
	}
	if w.files.Watcher != nil {
		w.files.Close()
	}
	w.files.Watcher, w.files.options = started, options
	return nil
}

// rescope makes the watcher follow what the plan and its builds now read. No round may be in flight.
func (w *watch) rescope(ctx context.Context) {
	options := w.scope()
	if reflect.DeepEqual(options, w.files.options) {
		return
	}
	if err := w.startWatcher(ctx, options); err != nil {
		w.warnf("%v", err)
		return
	}
	// What the old watcher had not yet told, or never watched, is found by looking.
	if edits, _ := w.bringIn(ctx, []string{"."}); w.bearsOnPlan(edits) {
		w.replan(ctx, redo.Describe(edits))
	}
}

func (w *watch) scope() watcher.Options {
	settings := w.plan.Watch
	options := watcher.Options{Root: w.plan.Dir, Paths: settings.Paths, Ignore: slices.Clone(settings.Ignore), Poll: w.settings.Poll}
	if state, err := filepath.Rel(w.plan.Dir, w.config.StateDir); err == nil && filepath.IsLocal(state) {
		options.Ignore = append(options.Ignore, filepath.ToSlash(state))
	}
	options.Keep = slices.Concat(planFiles(w.plan), w.files.tracked)
	ignored := ignore.New("", func(dir string) string {
		text, _ := os.ReadFile(filepath.Join(w.plan.Dir, dir, ".gitignore")) // most folders have none
		return string(text)
	})
	// To keep a folder that is watched anyway would bring in the caches under it.
	for _, glob := range w.namedSources() {
		fixed := glob
		if strings.ContainsAny(glob, "*?[{") {
			fixed, _ = doublestar.SplitPattern(glob)
		}
		if fixed != "." && (!filepath.IsLocal(glob) || ignored.Ignored(glob, true)) {
			options.Keep = append(options.Keep, fixed)
		}
	}
	options.Keep = merge(options.Keep, nil)
	return options
}

// namedSources returns the paths and globs that the plan and its Dockerfiles read by name.
func (w *watch) namedSources() []string {
	var names []string
	addMounts := func(container runners.Container) {
		for _, mount := range container.Mounts {
			// What a service can write to the real thing would be a change without end.
			if bound, ok := redo.Bound(mount); ok && (mount.ReadOnly || filepath.IsLocal(bound) && w.authors == nil) {
				names = append(names, bound)
			}
		}
	}
	for _, op := range w.plan.Operations {
		switch {
		case op.Create != nil:
			addMounts(op.Create.Container)
		case op.Process != nil:
			names = append(names, op.Process.Sources...)
		case op.Step != nil && op.Stage != plan.Teardown:
			if names = append(names, op.Step.Sources...); op.Step.OneOff != nil {
				addMounts(op.Step.OneOff.Container)
			}
		case w.builds[op.ID] != nil:
			for _, file := range w.builds[op.ID].Named() {
				names = append(names, w.fromRepository(file))
			}
		}
	}
	for _, rule := range w.plan.Watch.Rules {
		names = append(names, rule.Path)
	}
	for i, name := range names {
		names[i] = path.Clean(name)
	}
	return names
}

// fromRepository shortens the absolute path of a file in the workspace or beside the checkout.
func (w *watch) fromRepository(file string) string {
	relative, _ := filepath.Rel(w.workspace.Dir(), file)
	if !filepath.IsLocal(relative) {
		relative, _ = filepath.Rel(w.plan.Dir, file)
	}
	return filepath.ToSlash(relative)
}

// filesUnder yields the files under one path of a repository, by their slash-separated paths in it.
func filesUnder(root, under string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = fs.WalkDir(os.DirFS(root), under, func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil: // what cannot be read cannot be watched either
			case entry.IsDir() && entry.Name() == ".git":
				return fs.SkipDir
			case !entry.IsDir() && !yield(file):
				return fs.SkipAll
			}
			return nil
		})
	}
}
