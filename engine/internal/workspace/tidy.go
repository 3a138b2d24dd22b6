package workspace

import (
	"context"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// tidyLimit is how many files can be looked over in a few hundredths of a second.
const tidyLimit = 5000

// Checkpoint is a moment in the life of a workspace that is being watched.
type Checkpoint struct {
	workspace *Workspace
	// written holds the paths that steps had changed by then.
	written []string
}

// Checkpoint notes what steps have written so far. It returns nil where that cannot
// be done cheaply: in the checkout itself, and in a large or unreadable tree.
func (w *Workspace) Checkpoint(ctx context.Context) *Checkpoint {
	if w.record.Strategy == None {
		return nil
	}
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.loadRules(ctx)
	differences, err := w.differences(w.record.fromRoot(w.record.Cache), tidyLimit)
	if err != nil {
		return nil
	}
	return &Checkpoint{w, differences}
}

// Written returns the paths, from the workspace's root, that steps had changed by then. c may be nil.
func (c *Checkpoint) Written() []string {
	if c == nil {
		return nil
	}
	return c.written
}

// Tidy takes back, as far as it can, what steps have written since. It spares what they had written before,
// what git ignores, caches, and the given files and folders of the source.
func (c *Checkpoint) Tidy(spared []string) {
	w := c.workspace
	w.syncing.Lock()
	defer w.syncing.Unlock()
	spared = append(w.record.fromRoot(slices.Concat(spared, w.record.Cache)), c.written...)
	differences, _ := w.differences(spared, tidyLimit)
	for _, rel := range differences {
		if !slices.ContainsFunc(spared, func(other string) bool { return pathutil.Within(other, rel) }) {
			_ = mirror.Revert(w.view(), w.path(treeDir), w.index, rel) // What a container wrote may not be ours to remove.
		}
	}
}

func (w *Workspace) differences(spared []string, limit int) ([]string, error) {
	ignored, skipped := w.rules.In(w.path(treeDir)), map[string]bool{".git": true}
	for _, rel := range spared {
		skipped[rel] = true
	}
	return mirror.Differences(w.path(treeDir), w.index, limit, func(rel string, isDir bool) bool {
		return skipped["."] || skipped[rel] || ignored(rel, isDir)
	})
}
