package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Workspace is one sandbox's view of a repository.
type Workspace struct {
	store  *Store
	home   string
	record record
	// copies is nil unless Overlay has been called.
	copies *Copies

	// These serve the Refresher and checkpoints. The index is set at creation, and by a refresh.
	syncing sync.Mutex
	index   *mirror.Node // from the source to the tree
	rules   *ignore.Rules
}

// Dir returns the folder that stands for the source.
func (w *Workspace) Dir() string {
	if w.record.Strategy == None {
		return w.record.Source
	}
	return filepath.Join(w.path(treeDir), filepath.FromSlash(w.record.subfolder()))
}

// Top returns the folder that the sandbox is given: Dir, or the one that Options.Above leads to.
func (w *Workspace) Top() string { return filepath.Join(w.Dir(), filepath.FromSlash(w.record.Above)) }

// FromTop turns a slash-separated path from Dir into one from Top.
func (w *Workspace) FromTop(rel string) string {
	return path.Join(pathutil.Subfolder(w.Dir(), w.record.Above), rel)
}

// Links returns the links that led out of the repository at creation.
func (w *Workspace) Links() []Link { return w.record.Links }

func (w *Workspace) id() string { return filepath.Base(w.home) }

func (w *Workspace) path(name string) string { return filepath.Join(w.home, name) }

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
	if w.record.Watch && w.rules == nil && w.record.Strategy != None {
		w.rules = w.ignoreRules(ctx)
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
	if err := mirror.Copy(ctx, mirror.Source{Dir: w.path(treeDir), Frozen: true}, mirror.Target{Dir: w.path(baseDir)}, index); err != nil {
		return err
	}
	return index.Save(w.path(baseIndex))
}
