package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Diff returns what the sandbox has changed since its creation, less ignored, excluded and cached files.
func (w *Workspace) Diff(ctx context.Context) (*Changes, error) {
	if err := w.allow("diff"); err != nil {
		return nil, err
	}
	c, err := w.compare(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	return c.changesSince(ctx, nil)
}

// Unapplied returns the changes that would be lost with the workspace: those made since the last apply.
func (w *Workspace) Unapplied(ctx context.Context) (*Changes, error) {
	if err := w.allow("diff"); err != nil {
		return nil, err
	}
	history, err := applyLog{w.home}.read()
	if err != nil {
		return nil, err
	}
	c, err := w.compare(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	return c.changesSince(ctx, history.last())
}

// allow refuses an operation that needs the state at creation, if that was not kept.
func (w *Workspace) allow(move string) error {
	switch {
	case w.record.Strategy == None:
		return &MoveError{move, ErrNoCopy}
	case !w.record.Track:
		return &MoveError{move, ErrUntracked}
	case !exists(w.home):
		return &MoveError{move, ErrNotFound}
	case !exists(w.path(baseDir)):
		return &MoveError{move, fmt.Errorf("the workspace's base, its state at creation, is missing from %s; `cuebox down %s` saves all its files", w.path(baseDir), w.id())}
	}
	return nil
}

// comparison compares the tree with the base.
type comparison struct {
	base, tree *side
	view       mirror.Source // of the checkout, less the caches
	rules      *ignore.Rules
	changed    map[string]*version // what each differing path is now
}

func (w *Workspace) comparedView() mirror.Source {
	view := w.view()
	omitted, caches := view.Skip, w.record.fromRoot(w.record.Cache)
	view.Skip = func(rel string, isDir bool) bool { return omitted(rel, isDir) || slices.Contains(caches, rel) }
	return view
}

// Compared returns the test for the paths from Top that a diff may have to read.
func (w *Workspace) Compared(ctx context.Context) func(name string, isDir bool) bool {
	if w.allow("diff") != nil {
		return func(string, bool) bool { return false }
	}
	rules, omitted := w.ignoreRules(ctx), w.comparedView().Skip
	ignored, wasIgnored := rules.In(w.path(treeDir)), rules.In(w.path(baseDir))
	return func(name string, isDir bool) bool {
		for rel := path.Join(w.record.topFolder(), name); rel != "."; rel, isDir = path.Dir(rel), true {
			if omitted(rel, isDir) || ignored(rel, isDir) && (wasIgnored(rel, isDir) || !exists(filepath.Join(w.path(baseDir), rel))) {
				return false
			}
		}
		return true
	}
}

func (w *Workspace) compare(ctx context.Context) (*comparison, error) {
	c := &comparison{view: w.comparedView(), rules: w.ignoreRules(ctx), changed: map[string]*version{}}
	var err error
	if c.base, err = openSide(w.path(baseDir)); err != nil {
		return nil, err
	}
	if c.tree, err = w.openTree(); err != nil {
		return nil, errors.Join(err, c.base.root.Close())
	}

	// A file that was there at creation is judged by the ignore rules of that time, a new one by today's.
	paths := c.visible(ctx, c.base)
	for rel := range c.visible(ctx, c.tree) {
		if c.base.stat(rel) == nil || c.base.isFolder(rel) {
			paths[rel] = true
		}
	}
	index := mirror.Load(w.path(baseIndex))
	for rel := range paths {
		if ctx.Err() == nil && !untouched(index, c.tree, c.base, rel) {
			if now := c.tree.file(rel); !same(c.base.file(rel), now) {
				c.changed[rel] = now
			}
		}
	}
	if err := errors.Join(ctx.Err(), c.base.err, c.tree.err); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *comparison) close() {
	c.base.root.Close()
	c.tree.root.Close()
}

// visible returns the files of a side that can be part of a change.
func (c *comparison) visible(ctx context.Context, s *side) map[string]bool {
	roots := []string{s.root.Name()}
	if s.copies.inUse() {
		roots = []string{s.copies.root.Name(), s.root.Name()}
	}
	ignored := c.rules.In(roots...)
	return s.files(ctx, func(rel string, isDir bool) bool { return c.view.Skip(rel, isDir) || ignored(rel, isDir) })
}

// untouched reports whether the stamps prove that a file is still equal in the tree and the base.
func untouched(index *mirror.Node, tree, base *side, rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		index = index.Child(name)
	}
	return index != nil && index.From.Matches(tree.stamp(rel)) && index.To.Matches(base.stamp(rel))
}

// changesSince lists what differs from the time of an earlier apply, or if that is nil from creation.
func (c *comparison) changesSince(ctx context.Context, earlier *application) (*Changes, error) {
	deltas := map[string]delta{}
	for rel, now := range c.changed {
		deltas[rel] = delta{rel, rel, c.base.file(rel), now}
	}
	if earlier != nil {
		for _, taken := range earlier.Taken {
			rel := string(taken.Path)
			deltas[rel] = delta{rel, rel, taken.Version, c.tree.file(rel)}
		}
	}
	maps.DeleteFunc(deltas, func(_ string, d delta) bool { return same(d.before, d.after) })
	if err := errors.Join(c.base.err, c.tree.err); err != nil {
		return nil, err
	}
	paired, err := pairRenames(ctx, slices.Collect(maps.Values(deltas)))
	if err != nil {
		return nil, err
	}
	return newChanges(paired, c.rules.Prefix)
}
