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

	watcher "github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// watchedFiles is the watcher, and those of its news that have not yet reached the sandbox.
type watchedFiles struct {
	*watcher.Watcher
	options watcher.Options
	git     *ignore.Rules
	// uncopied holds the watched paths that lie outside the repository or lead through a link.
	// The workspace cannot tell whether they really differ.
	uncopied []string

	// failure is why unsynced is not current in the workspace, or unpushed on the host.
	unsynced, unpushed []string
	failure            error
}

func (f *watchedFiles) isUncopied(file string) bool {
	return slices.ContainsFunc(f.uncopied, func(kept string) bool { return strings.HasPrefix(file+"/", kept+"/") })
}

func (f *watchedFiles) pathsOf(batch watcher.Batch) []string {
	if batch.Rescan {
		return append(slices.Clone(f.uncopied), ".")
	}
	return batch.Paths
}

func (w *watch) watchFiles(ctx context.Context) error {
	w.authors = w.authorsAfter(w.authors)
	w.files = &watchedFiles{git: ignore.Of(ctx, w.plan.Dir, "")}
	return w.startWatcher(ctx, w.scope())
}

func (w *watch) startWatcher(ctx context.Context, options watcher.Options) error {
	noisy := options
	noisy.Notice = func(text string) { w.warnf("%s", text) }
	started, err := watcher.Start(ctx, noisy)
	if err != nil {
		return err
	}
	w.files.Watcher, w.files.options = started, options
	w.files.uncopied = slices.DeleteFunc(slices.Clone(options.Keep), w.isCopied)
	return nil
}

// rescope makes the watcher follow what the plan and its builds now read, and reports
// whether that has led to a new plan. No round may be in flight.
func (w *watch) rescope(ctx context.Context) (replanned bool) {
	options, old := w.scope(), w.files.Watcher
	if reflect.DeepEqual(options, w.files.options) {
		return false
	}
	if err := w.startWatcher(ctx, options); err != nil {
		w.warnf("%v", err)
		return false
	}
	// The old watcher ends only now that the new one runs. What it never watched is found by looking.
	untold := w.files.pathsOf(old.Close())
	edits, _ := w.bringIn(ctx, append(untold, "."))
	edits = merge(edits, untold)
	return w.bearsOnPlan(edits) && w.replan(ctx, redo.Describe(edits))
}

func (w *watch) scope() watcher.Options {
	settings := w.plan.Watch
	options := watcher.Options{
		Root: w.plan.Dir, Paths: settings.Paths, Ignore: slices.Clone(settings.Ignore), Git: w.files.git, Keep: planFiles(w.plan), Poll: w.settings.Poll,
	}
	if state, err := filepath.Rel(w.plan.Dir, w.config.StateDir); err == nil && filepath.IsLocal(state) {
		options.Ignore = append(options.Ignore, filepath.ToSlash(state))
	}
	// To keep a folder that is watched anyway would bring in the caches under it.
	ignored := w.files.git.In(w.plan.Dir)
	for _, glob := range w.namedSources() {
		if fixed := fixedPart(glob); fixed != "." && (!w.isCopied(fixed) || ignored(glob+"/*", false)) {
			options.Keep = append(options.Keep, fixed)
		}
	}
	options.Keep = merge(options.Keep, nil)
	return options
}

func fixedPart(glob string) string {
	if strings.ContainsAny(glob, "*?[{") {
		glob, _ = doublestar.SplitPattern(glob)
	}
	return glob
}

// isCopied reports whether a path lies in the repository, with no link on the way.
func (w *watch) isCopied(file string) bool {
	if !filepath.IsLocal(file) {
		return false
	}
	info, err := os.Lstat(filepath.Join(w.plan.Dir, file))
	return file == "." || (err != nil || info.Mode()&fs.ModeSymlink == 0) && w.isCopied(path.Dir(file))
}

// namedSources returns the paths and globs that the plan and its Dockerfiles read by name.
func (w *watch) namedSources() []string {
	var names []string
	addMounts := func(container runners.Container) {
		for _, bind := range redo.Binds(w.plan, container) {
			// What a service can write to the real thing would be a change without end.
			if bind.ReadOnly || w.authors == nil && !w.leavesRepository(bind.Path) {
				names = append(names, bind.Path)
			}
		}
	}
	addSources := func(globs []string) {
		for _, glob := range globs {
			// So would what a step can write there through a link.
			if !filepath.IsLocal(glob) || !w.leavesRepository(fixedPart(glob)) {
				names = append(names, glob)
			}
		}
	}
	for _, op := range w.plan.Operations {
		switch {
		case op.Create != nil:
			addMounts(op.Create.Container)
		case op.Process != nil:
			addSources(op.Process.Sources)
		case op.Step != nil && op.Stage != plan.Teardown:
			if addSources(op.Step.Sources); op.Step.OneOff != nil {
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

func (w *watch) leavesRepository(file string) bool {
	root, _ := filepath.EvalSymlinks(w.plan.Dir)
	if target, err := filepath.EvalSymlinks(filepath.Join(root, file)); err == nil {
		file, _ = filepath.Rel(root, target)
	}
	return !filepath.IsLocal(file)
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
