package session

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Files is a sandbox's workspace: the local copy, and the one that the runner may keep elsewhere.
type Files struct {
	env     *Env
	id      string
	handle  *state.Handle
	events  *Events
	sandbox runners.Sandbox
	images  func() []string
	// inPlace is set if the checkout itself is the workspace.
	inPlace bool
	// above is the plan's workspace.root.
	above string
	// local is set by the operation that all users of the workspace wait for.
	local *workspace.Workspace
	// copies holds what the latest Fetch could read only through the engine, or is nil.
	copies *workspace.Copies
}

// WorkspaceOptions returns what a plan says of its workspace.
func WorkspaceOptions(p *plan.Plan) workspace.Options {
	w := p.Workspace
	return workspace.Options{Strategy: w.Strategy, Source: p.Dir, Above: w.Root, Ref: w.Ref, Exclude: w.Exclude, Cache: w.Cache}
}

// Local returns the local copy, or nil if there is none yet or it cannot be read.
func (f *Files) Local() *workspace.Workspace { return f.local }

// Carried reports whether containers mount a copy of the workspace that the engine holds.
func (f *Files) Carried() bool {
	engine := f.sandbox.Capabilities().Engine
	return engine != nil && engine.Sharing.CarriesFiles
}

// Pushed reports whether the sandbox has been given its workspace.
func (f *Files) Pushed() bool { return f.handle.Record().Workspace != "" }

// Create makes the local copy from the checkout, unless there is one.
func (f *Files) Create(ctx context.Context, options workspace.Options) error {
	if f.local != nil {
		return nil
	}
	options.Shared = f.sandbox.Capabilities().Engine != nil
	return f.take(f.env.Workspaces.Create(ctx, f.id, options))
}

// Restore makes the local copy from an archive.
func (f *Files) Restore(ctx context.Context, archive io.Reader) error {
	return f.take(f.env.Workspaces.Restore(ctx, f.id, archive))
}

func (f *Files) take(created *workspace.Workspace, err error) error {
	if err != nil {
		return err
	}
	f.local = created
	for _, link := range created.Links() {
		if link.Writable {
			f.events.Warnf("%s is a link to %s, outside the sandbox: what is written through it stays", link.Path, link.Target)
		}
	}
	return nil
}

// Push gives the sandbox the local copy, or only these paths of it.
func (f *Files) Push(ctx context.Context, paths ...string) error {
	fromTop := make([]string, len(paths))
	for i, rel := range paths {
		fromTop[i] = f.local.FromTop(rel)
	}
	top, err := f.sandbox.Push(ctx, f.local.Top(), fromTop...)
	if err == nil {
		f.handle.SetWorkspace(f.onMachine(top, f.local.FromTop(".")))
	}
	return err
}

// PullAll brings back what has been written in the sandbox, and takes other users' files from them to do so.
func (f *Files) PullAll(ctx context.Context) error {
	return f.reclaiming(ctx, func() error { return f.pull(ctx) })
}

func (f *Files) pull(ctx context.Context) error {
	err := f.sandbox.Pull(ctx, f.local.Top())
	if errors.Is(err, runners.ErrNotFound) && f.handle.Record().State == state.Destroying {
		return nil // A host that has lost the copy must not keep the sandbox from being removed.
	}
	return err
}

// PullReadable leaves other users' files where they are: a service may be running on them.
func (f *Files) PullReadable(ctx context.Context) error {
	if f.local == nil {
		return nil
	}
	err := f.sandbox.Pull(ctx, f.local.Top())
	if _, foreign := errors.AsType[*runners.ForeignError](err); foreign {
		return nil
	}
	return err
}

// Unreadable brings the local copy up to date as far as this user can, and names the topmost
// of the wanted paths that only [Files.ReadForeign] can read. It changes nothing in the sandbox.
func (f *Files) Unreadable(ctx context.Context, wanted func(name string, isDir bool) bool) ([]string, error) {
	paths, err := f.unreadableFromTop(ctx, f.wantedFromTop(wanted))
	for i, name := range paths {
		paths[i], _ = f.fromDir(name)
	}
	return paths, err
}

func (f *Files) unreadableFromTop(ctx context.Context, wanted func(name string, isDir bool) bool) ([]string, error) {
	err := f.pull(ctx)
	if foreign, ok := errors.AsType[*runners.ForeignError](err); ok {
		folders := slices.DeleteFunc(foreign.Folders, func(name string) bool { return !wanted(name, true) })
		return append(folders, slices.DeleteFunc(foreign.Files, func(name string) bool { return !wanted(name, false) })...), nil
	}
	if offered := f.sandbox.Capabilities(); err != nil || offered.Engine == nil || offered.Host.Remote {
		return nil, err
	}
	return f.local.Unreadable(wanted)
}

// ReadForeign reads paths of the sandbox's workspace through the engine, whoever owns them, and changes nothing.
// It costs about one pass, whatever their number. See [runners.Visit] for what visit is given.
func (f *Files) ReadForeign(ctx context.Context, paths []string, visit runners.Visit) error {
	return f.readForeign(ctx, cmp.Or(f.handle.Record().Workspace, f.local.Dir()), paths, visit)
}

func (f *Files) readForeign(ctx context.Context, dir string, paths []string, visit runners.Visit) error {
	if len(paths) == 0 {
		return nil
	}
	return f.sandbox.ReadForeign(ctx, &runners.ForeignError{Dir: dir, Files: paths}, f.images(), visit)
}

// Fetch makes the wanted paths of what the sandbox has written readable through the local copy, until [Files.Close].
// Other users' files are copied and never taken back, since a service may be running on them.
func (f *Files) Fetch(ctx context.Context, wanted func(name string, isDir bool) bool) error {
	return f.fetchFromTop(ctx, f.wantedFromTop(wanted))
}

func (f *Files) fetchFromTop(ctx context.Context, wanted func(name string, isDir bool) bool) error {
	f.Close()
	top := cmp.Or(f.Top(), f.local.Top())
	paths, err := f.unreadableFromTop(ctx, wanted)
	if err != nil || len(paths) == 0 {
		return err
	}
	if f.copies, err = f.local.Overlay(f.env.Store.Scratch(f.id), paths); err != nil {
		return err
	}
	err = f.readForeign(ctx, top, paths, func(header *tar.Header, content io.Reader) error {
		// A file is judged by its folder alone: a .gitignore beside it may be yet to come.
		if !wanted(path.Dir(header.Name), true) {
			return nil
		}
		return f.copies.Add(header, content)
	})
	for _, name := range f.copies.Unlinked() {
		err = errors.Join(err, f.readForeign(ctx, top, []string{name}, f.copies.Add))
	}
	return err
}

// FetchChanges is [Files.Fetch] of all that a diff or an apply reads.
func (f *Files) FetchChanges(ctx context.Context) error {
	compared := sync.OnceValue(func() func(string, bool) bool { return f.local.Compared(ctx) }) // it runs git, which root need not
	return f.fetchFromTop(ctx, func(name string, isDir bool) bool { return compared()(name, isDir) })
}

// Close removes the copies that a fetch has made.
func (f *Files) Close() {
	f.copies.Close()
	f.copies = nil
}

// FetchAll makes every file of the sandbox readable, and every folder writable, by taking them from other users.
func (f *Files) FetchAll(ctx context.Context) error {
	f.Close()
	if !f.inPlace && f.sandbox.Capabilities().Engine != nil { // What lies in the user's own checkout is not ours to take.
		err := f.reclaiming(ctx, func() error { return foreignIn(f.local.Top()) })
		// What stays another user's may be readable all the same. If not, its reader says so.
		if _, stays := errors.AsType[*runners.ForeignError](err); err != nil && !stays {
			return err
		}
	}
	return f.PullAll(ctx)
}

func (f *Files) reclaiming(ctx context.Context, do func() error) error {
	return runners.Reclaiming(ctx, f.sandbox, f.images(), do)
}

// foreignIn returns a [runners.ForeignError] if other users' files in dir are closed to this one.
func foreignIn(dir string) error {
	names, err := workspace.Foreign(dir)
	if err != nil || len(names) == 0 {
		return err
	}
	return foreignError(dir, names)
}

func foreignError(dir string, names []string) error {
	foreign := &runners.ForeignError{Dir: dir}
	for _, name := range names {
		info, err := os.Lstat(filepath.Join(dir, name))
		switch {
		case err != nil:
			return err
		case info.IsDir():
			foreign.Folders = append(foreign.Folders, name)
		default:
			foreign.Files = append(foreign.Files, name)
		}
	}
	return foreign
}

// remove removes the local copy, having saved what a kept sandbox would lose with it.
func (f *Files) remove(ctx context.Context) error {
	if f.handle.Record().Kept {
		if err := f.saveUnapplied(ctx); err != nil {
			return fmt.Errorf("save the changes that were never applied: %w", err)
		}
	}
	return f.reclaiming(ctx, func() error {
		err := f.env.Workspaces.Release(ctx, f.id)
		if foreign, ok := errors.AsType[*workspace.ForeignError](err); ok {
			return foreignError(foreign.Dir, foreign.Paths)
		}
		return err
	})
}
