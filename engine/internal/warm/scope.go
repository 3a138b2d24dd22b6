package warm

import (
	"context"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/filewatch"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Scope works out what is to be watched.
type Scope struct {
	session *session.Session
	builds  *builds
	git     *ignore.Rules
	poll    bool
}

// Scope follows the sandbox's plan and builds as they change.
func (r *Rounds) Scope(ctx context.Context, poll bool) Scope {
	return Scope{session: r.session, builds: r.builds, git: ignore.Of(ctx, topOf(r.session.Plan), ""), poll: poll}
}

// Options returns the options of a watcher for all that the sandbox reads.
func (sc Scope) Options() filewatch.Options {
	p := sc.session.Plan
	options := filewatch.Options{
		Root: p.Dir, Above: p.Workspace.Root, Paths: p.Watch.Paths, Ignore: slices.Clone(p.Watch.Ignore), Git: sc.git, Keep: redo.PlanFiles(p.Plan), Poll: sc.poll,
	}
	if stateDir, err := filepath.Rel(p.Dir, sc.session.Env.Store.Root); err == nil && p.InWorkspace(filepath.ToSlash(stateDir)) {
		options.Ignore = append(options.Ignore, filepath.ToSlash(stateDir))
	}
	// To keep a folder that is watched anyway would bring in the caches under it.
	ignored := sc.git.In(topOf(p))
	for _, glob := range sc.namedSources() {
		if fixed := pathutil.GlobBase(glob); fixed != "." && (!sc.IsCopied(fixed) || ignored(path.Join(pathutil.Subfolder(p.Dir, p.Workspace.Root), glob)+"/*", false)) {
			options.Keep = append(options.Keep, fixed)
		}
	}
	options.Keep = redo.Merge(options.Keep, nil)
	return options
}

// topOf returns the folder of the checkout that the workspace holds.
func topOf(p *index.Plan) string { return filepath.Join(p.Dir, p.Workspace.Root) }

// IsCopied reports whether a path lies in the repository, with no link on the way.
func (sc Scope) IsCopied(file string) bool {
	if !sc.session.Plan.InWorkspace(file) {
		return false
	}
	info, err := os.Lstat(filepath.Join(sc.session.Plan.Dir, file))
	return file == "." || (err != nil || info.Mode()&fs.ModeSymlink == 0) && sc.IsCopied(path.Dir(file))
}

// namedSources returns the paths and globs that the plan and its Dockerfiles read by name.
func (sc Scope) namedSources() []string {
	p := sc.session.Plan
	var names []string
	addMounts := func(container runners.Container) {
		for _, bind := range redo.Binds(p.Plan, container) {
			// What a service can write to the real thing would be a change without end.
			if bind.ReadOnly || p.Workspace.Strategy != workspace.None && !sc.leavesRepository(bind.Path) {
				names = append(names, bind.Path)
			}
		}
	}
	addSources := func(globs []string) {
		for _, glob := range globs {
			// So would what a step can write there through a link.
			if !p.InWorkspace(glob) || !sc.leavesRepository(pathutil.GlobBase(glob)) {
				names = append(names, glob)
			}
		}
	}
	for _, op := range p.Operations {
		switch {
		case op.Create != nil:
			addMounts(op.Create.Container)
		case op.Process != nil:
			addSources(op.Process.Sources)
		case op.Step != nil && op.Stage != plan.Teardown:
			addSources(op.Step.Sources)
			if op.Step.OneOff != nil {
				addMounts(op.Step.OneOff.Container)
			}
		case sc.builds.of(op.ID) != nil:
			for _, file := range sc.builds.of(op.ID).Named() {
				names = append(names, sc.fromRepository(file))
			}
		}
	}
	for _, rule := range p.Watch.Rules {
		names = append(names, rule.Path)
	}
	for i, name := range names {
		names[i] = path.Clean(name)
	}
	return names
}

func (sc Scope) leavesRepository(file string) bool {
	root, _ := filepath.EvalSymlinks(sc.session.Plan.Dir)
	if target, err := filepath.EvalSymlinks(filepath.Join(root, file)); err == nil {
		file, _ = filepath.Rel(root, target)
	}
	return !sc.session.Plan.InWorkspace(filepath.ToSlash(file))
}

// fromRepository shortens the absolute path of a file in the workspace or beside the checkout.
func (sc Scope) fromRepository(file string) string {
	relative, _ := filepath.Rel(sc.session.Files.Local().Dir(), file)
	if !sc.session.Plan.InWorkspace(filepath.ToSlash(relative)) {
		relative, _ = filepath.Rel(sc.session.Plan.Dir, file)
	}
	return filepath.ToSlash(relative)
}

// builds holds the files of each build that has run, by its operation's id.
type builds struct {
	mu    sync.Mutex
	files map[string]*dockerfile.Context
}

func (b *builds) note(op plan.Operation, files *dockerfile.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.files[op.ID] = files
}

func (b *builds) of(id string) *dockerfile.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.files[id]
}

// filesUnder yields the files under one path of a repository, by their slash-separated paths in it.
func filesUnder(root, under string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = filepath.WalkDir(filepath.Join(root, under), func(file string, entry fs.DirEntry, err error) error {
			file, _ = filepath.Rel(root, file) // both are absolute
			switch file = filepath.ToSlash(file); {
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
