package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
	// local is set by the operation that all users of the workspace wait for.
	local *workspace.Workspace
}

// WorkspaceOptions returns what a plan says of its workspace.
func WorkspaceOptions(p *plan.Plan) workspace.Options {
	w := p.Workspace
	return workspace.Options{Strategy: w.Strategy, Source: p.Dir, Ref: w.Ref, Exclude: w.Exclude, Cache: w.Cache}
}

// Local returns the local copy, or nil if there is none yet or it cannot be read.
func (f *Files) Local() *workspace.Workspace { return f.local }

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
	dir, err := f.sandbox.Push(ctx, f.local.Dir(), paths...)
	if err == nil {
		f.handle.SetWorkspace(dir)
	}
	return err
}

// PullAll brings back what has been written in the sandbox, whoever wrote it.
func (f *Files) PullAll(ctx context.Context) error {
	return f.reclaiming(ctx, func() error {
		err := f.sandbox.Pull(ctx, f.local.Dir())
		if errors.Is(err, runners.ErrNotFound) && f.handle.Record().State == state.Destroying {
			return nil // A host that has lost the copy must not keep the sandbox from being removed.
		}
		return err
	})
}

// PullReadable leaves other users' files where they are: a service may be running on them.
func (f *Files) PullReadable(ctx context.Context) error {
	if f.local == nil {
		return nil
	}
	err := f.sandbox.Pull(ctx, f.local.Dir())
	if _, foreign := errors.AsType[*runners.ForeignError](err); foreign {
		return nil
	}
	return err
}

// Fetch makes the local copy hold, readably, what the sandbox has written. It takes back from
// other users only the paths that are wanted, since a service may be running on them.
func (f *Files) Fetch(ctx context.Context, wanted func(name string) bool) error {
	if !f.inPlace && f.sandbox.Capabilities().Engine != nil {
		err := f.reclaiming(ctx, func() error {
			names, err := f.local.Foreign()
			names = slices.DeleteFunc(names, func(name string) bool { return !wanted(filepath.ToSlash(name)) })
			if err != nil || len(names) == 0 {
				return err
			}
			return foreignError(f.local.Dir(), names)
		})
		// What stays another user's may be readable all the same. If not, its reader says so.
		if _, stays := errors.AsType[*runners.ForeignError](err); err != nil && !stays {
			return err
		}
	}
	return f.PullAll(ctx)
}

// FetchAll is [Files.Fetch] of every path.
func (f *Files) FetchAll(ctx context.Context) error {
	return f.Fetch(ctx, func(string) bool { return true })
}

// FetchChanges spares the files of running services unless the changes cannot be read without them.
func (f *Files) FetchChanges(ctx context.Context) error {
	needed := sync.OnceValue(func() bool {
		diff, err := f.local.Diff(ctx)
		return err != nil || diff.WritePatch(io.Discard) != nil
	})
	return f.Fetch(ctx, func(string) bool { return needed() })
}

func (f *Files) reclaiming(ctx context.Context, do func() error) error {
	return runners.Reclaiming(ctx, f.sandbox, f.images(), do)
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
