package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Workspace is one sandbox's view of a repository.
type Workspace struct {
	store  *Store
	home   string
	record record

	syncing sync.Mutex
	index   *mirror.Node // from the source to the tree; nil until needed
	rules   *ignoreRules // of a worktree; nil until needed
}

// Dir returns the folder that stands for the source.
func (w *Workspace) Dir() string {
	if w.record.Strategy == None {
		return w.record.Source
	}
	return filepath.Join(w.path(treeDir), filepath.FromSlash(w.record.subfolder()))
}

// Links returns the links that led out of the repository at creation.
func (w *Workspace) Links() []Link { return w.record.Links }

func (w *Workspace) id() string { return filepath.Base(w.home) }

func (w *Workspace) path(name string) string { return filepath.Join(w.home, name) }

// subfolder is the path from the root to the source, or ".".
func (r record) subfolder() string {
	rel, _ := relativeTo(r.Root, r.Source)
	return rel
}

// fromRoot turns paths from the source into paths from the root.
func (r record) fromRoot(paths []string) []string {
	joined := make([]string, len(paths))
	for i, rel := range paths {
		joined[i] = path.Join(r.subfolder(), rel)
	}
	return joined
}

// omits returns the test for paths from the root that belong in no workspace.
func (r record) omits(storeDir string) func(rel string, isDir bool) bool {
	prefix := strings.TrimPrefix(r.subfolder()+"/", "./")
	state := stateWithin(r.Root, storeDir)
	return func(rel string, _ bool) bool {
		name := path.Base(rel)
		if strings.EqualFold(name, ".git") || strings.HasPrefix(name, stagePrefix) || rel == state {
			return true
		}
		inSource, ok := strings.CutPrefix(rel, prefix)
		return ok && matchesAny(r.Exclude, inSource)
	}
}

// stateWithin returns the path from root to the state folder, or failing that to the store, if it is below root.
func stateWithin(root, storeDir string) string {
	for _, dir := range []string{filepath.Dir(storeDir), storeDir} {
		if rel, ok := relativeTo(root, dir); ok && rel != "." {
			return rel
		}
	}
	return ""
}

// view is the part of the checkout that belongs in a workspace.
func (r record) view(storeDir string) mirror.Source {
	return mirror.Source{Dir: r.Root, Skip: r.omits(storeDir), Relink: func(rel, target string) string {
		copied, _ := relink(r.Root, rel, target)
		return copied
	}}
}

func (w *Workspace) view() mirror.Source { return w.record.view(w.store.dir) }

func (w *Workspace) create(ctx context.Context, strategy strategy) error {
	if err := os.MkdirAll(w.home, 0o700); err != nil {
		return err
	}
	if err := errors.Join(w.record.write(w.home, false), mirror.RemoveAll(w.path(appliedDir)), mirror.RemoveAll(w.path(sizeFile))); err != nil {
		return err
	}
	if err := strategy.fill(ctx, w); err != nil {
		return err
	}
	if w.record.Track && w.record.Strategy != None {
		if err := w.keepBase(ctx); err != nil {
			return err
		}
	}
	w.record.Ready = true
	return w.record.write(w.home, false)
}

// copyFrom makes the tree equal to source, starting from whatever an earlier run left.
func (w *Workspace) copyFrom(ctx context.Context, source mirror.Source) error {
	w.index = mirror.Load(w.path(treeIndex))
	err := mirror.Copy(ctx, source, mirror.Target{Dir: w.path(treeDir), Carry: w.record.fromRoot(w.record.Cache)}, w.index)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; make it readable, or add it to workspace.exclude", err)
	}
	if err != nil {
		return err
	}
	links := map[string]string{}
	for rel, node := range w.index.All() {
		if mirror.IsLink(node.Mode) {
			links[rel] = node.Target
		}
	}
	w.record.Links = leaving(w.record.Root, links)
	if w.record.Watch {
		if err := mirror.Fingerprint(ctx, w.path(treeDir), w.index); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(w.Dir(), 0o755), w.index.Save(w.path(treeIndex)))
}

// keepBase copies the tree and not the source, which the user may be editing meanwhile.
func (w *Workspace) keepBase(ctx context.Context) error {
	if repo, ok := git.Find(w.record.Root); ok && w.record.Commit == "" {
		w.record.Commit = repo.Resolve(ctx, "HEAD")
	}
	index := mirror.Load(w.path(baseIndex))
	if err := mirror.Copy(ctx, mirror.Source{Dir: w.path(treeDir), Still: true}, mirror.Target{Dir: w.path(baseDir)}, index); err != nil {
		return err
	}
	return index.Save(w.path(baseIndex))
}

// Sync makes the given files and folders of the source current in the workspace; nil means all.
// What steps wrote elsewhere stays. It returns the files whose content, type or mode has changed.
func (w *Workspace) Sync(ctx context.Context, paths []string) (changed []string, err error) {
	if w.record.Ref != "" {
		return nil, &MoveError{"sync", ErrPinned}
	}
	if paths == nil {
		paths = []string{"."}
	}
	if paths, err = cleanPaths(paths); err != nil {
		return nil, err
	}
	w.syncing.Lock()
	defer w.syncing.Unlock()
	if w.index == nil {
		w.index = mirror.Load(w.path(treeIndex))
	}
	source := w.view()
	if w.record.Strategy == GitWorktree {
		if w.rules == nil {
			w.rules = w.ignoreRules(ctx)
		}
		source = w.rules.narrow(source)
	}
	changed, err = mirror.Follow(ctx, source, w.copies(), w.index, w.record.fromRoot(paths))
	for i, rel := range changed {
		changed[i] = strings.TrimPrefix(rel, w.record.subfolder()+"/")
	}
	return changed, err
}

// copies are where the user's edits go. They reach the base too, as they are none of the sandbox's doing.
func (w *Workspace) copies() []string {
	switch {
	case w.record.Strategy == None:
		return nil
	case w.record.Track:
		return []string{w.path(treeDir), w.path(baseDir)}
	}
	return []string{w.path(treeDir)}
}
