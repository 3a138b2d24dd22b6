package workspace

import (
	"context"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Sync makes the given files and folders of the source current in a workspace that was created with
// Options.Watch. What steps wrote elsewhere stays. It returns the files whose content, type or mode has
// changed, and the empty folders that have come or gone.
func (w *Workspace) Sync(ctx context.Context, paths []string) (changed []string, err error) {
	if paths, err = w.record.cleanPaths(paths); err != nil {
		return nil, err
	}
	w.syncing.Lock()
	defer w.syncing.Unlock()
	source, tree := w.view(), w.path(treeDir)
	switch w.record.Strategy {
	case GitWorktree:
		source = withoutIgnored(source, w.rules)
	case None:
		tree = ""
	}
	changed, err = mirror.Follow(ctx, source, tree, w.index, w.record.fromRoot(paths))
	for i, rel := range changed {
		changed[i], _ = relativeTo(w.record.subfolder(), rel)
	}
	return changed, err
}
