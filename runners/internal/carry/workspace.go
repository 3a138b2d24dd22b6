package carry

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// pullTries allows for files that a running service replaces while they are read.
const pullTries = 3

// Workspace keeps a far copy of those parts of a local folder that containers mount. It is safe for concurrent use.
type Workspace struct {
	copy  *posix.Copy
	state guarded[mounted]
	// current is set, while state is held, once all has been sent. writers counts the local commands that run.
	current bool
	writers atomic.Int32
}

// mounted is what containers have been given.
type mounted struct {
	// Dir is the local folder, without links.
	Dir string `json:"dir"`
	// Paths are slash-separated and relative to Dir.
	Paths    []string `json:"paths,omitempty"`
	Writable bool     `json:"writable,omitempty"`
}

// NewWorkspace asks nothing. exec must run commands as root where the folder far is. The files there belong to owner.
func NewWorkspace(exec Exec, far string, owner Owner, scratch string) *Workspace {
	return &Workspace{
		copy:  posix.NewCopy(exec, far, owner, filepath.Join(scratch, "carried-files.manifest")),
		state: guard[mounted](filepath.Join(scratch, "carried-files.json")),
	}
}

// Close releases the connections, and leaves the copy alone.
func (w *Workspace) Close() error { return w.copy.Close() }

// Push says which folder is the workspace, and sends what has changed in its mounted parts: all of it, or only below paths.
func (w *Workspace) Push(ctx context.Context, dir string, paths ...string) error {
	return w.state.with(ctx, true, func(m mounted) (err error) {
		if m.Dir == "" {
			if m.Dir, err = filepath.EvalSymlinks(dir); err != nil {
				return err
			}
			return w.state.Write(m)
		}
		if len(paths) == 0 {
			return w.sendAll(ctx, m)
		}
		return w.send(ctx, m, overlap(paths, m.Paths), true)
	})
}

// overlap returns the paths that lie below one of each list.
func overlap(some, others []string) (both []string) {
	for _, one := range some {
		for _, other := range others {
			if within(one, other) {
				both = append(both, one)
			} else if within(other, one) {
				both = append(both, other)
			}
		}
	}
	return both
}

func within(name, folder string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

// Mount sends a local file or folder that a container is about to mount, and returns its slash-separated
// path in the copy. That is empty if source does not exist, or is no part of the workspace.
func (w *Workspace) Mount(ctx context.Context, source string, writable bool) (name string, err error) {
	err = w.state.with(ctx, false, func(m mounted) error {
		if name = relative(m.Dir, source); name == "" {
			return nil
		}
		// A part that was sent before may have been deleted there since. Only the whole folder cannot be.
		known := slices.Contains(m.Paths, name)
		if !known || name != "." {
			if err := w.send(ctx, m, []string{name}, false); err != nil {
				return err
			}
		}
		if !known {
			m.Paths = append(m.Paths, name)
		}
		m.Writable = m.Writable || writable
		return w.state.Write(m)
	})
	return name, err
}

func relative(dir, source string) string {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return ""
	}
	name, err := filepath.Rel(dir, resolved)
	if err != nil || !filepath.IsLocal(name) {
		return ""
	}
	return filepath.ToSlash(name)
}

// Refresh is for a container or a command that is about to start there. It sends what may have been written here.
func (w *Workspace) Refresh(ctx context.Context) error {
	return w.state.with(ctx, false, func(m mounted) error { return w.refresh(ctx, m) })
}

func (w *Workspace) refresh(ctx context.Context, m mounted) error {
	if w.current && w.writers.Load() == 0 {
		return nil
	}
	return w.sendAll(ctx, m)
}

func (w *Workspace) sendAll(ctx context.Context, m mounted) error {
	err := w.send(ctx, m, m.Paths, false)
	w.current = err == nil
	return err
}

func (w *Workspace) send(ctx context.Context, m mounted, paths []string, reread bool) error {
	if len(paths) == 0 {
		return nil
	}
	if err := w.copy.Send(ctx, m.Dir, paths, reread); err != nil {
		return fmt.Errorf("carry the workspace to the engine: %w", err)
	}
	return nil
}

// Pull brings back what containers have written. If the copy is lost, the error is [runners.ErrNotFound].
func (w *Workspace) Pull(ctx context.Context) error {
	return w.state.with(ctx, false, func(m mounted) error { return w.pull(ctx, m) })
}

func (w *Workspace) pull(ctx context.Context, m mounted) (err error) {
	for try := 0; m.Writable && try < pullTries; try++ {
		if err = w.copy.Pull(ctx, m.Dir); err == nil || errors.Is(err, runners.ErrNotFound) || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("carry the workspace back from the engine: %w", err)
	}
	return nil
}

// Enter is for a command that is about to start here: both sides get what the other has written.
// Unless it fails, [Workspace.Leave] must follow.
func (w *Workspace) Enter(ctx context.Context) error {
	err := w.state.with(ctx, false, func(m mounted) error {
		if err := w.refresh(ctx, m); err != nil {
			return err
		}
		return w.pull(ctx, m)
	})
	if err == nil {
		w.writers.Add(1)
	}
	return err
}

// Leave sends what a command that has ended wrote.
func (w *Workspace) Leave(ctx context.Context) error {
	defer w.writers.Add(-1)
	return w.state.with(ctx, false, func(m mounted) error { return w.sendAll(ctx, m) })
}
