package warm

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
)

// dataFolders remembers the writable mounts of the workspace that held nothing when their
// service was first made, such as a database's ./data. They go with the service's container.
type dataFolders struct {
	mu       sync.Mutex
	byCreate map[string][]string
}

// note is for the start of each operation.
func (d *dataFolders) note(s *session.Session, op plan.Operation) {
	if op.Create == nil || s.Plan.Workspace.Strategy == workspace.None { // the checkout is the user's
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, folder := range saved.Writable(s.Plan, op.Create.Container) {
		if pathutil.IsBlank(filepath.Join(s.Files.Local().Dir(), folder)) && !slices.Contains(d.byCreate[op.ID], folder) {
			d.byCreate[op.ID] = append(d.byCreate[op.ID], folder)
		}
	}
}

// empty is for when the containers that these operations create have been removed.
// It spares a folder that a container which stays has mounted too, and one that the user has put files in since.
func (d *dataFolders) empty(ctx context.Context, s *session.Session, operations []plan.Operation) error {
	var folders, mounted []string
	for _, op := range s.Plan.Of(plan.KindCreate) {
		if index.Contains(operations, op.ID) {
			folders = append(folders, d.byCreate[op.ID]...)
			continue
		}
		for _, bind := range redo.Binds(s.Plan.Plan, op.Create.Container) {
			mounted = append(mounted, bind.Path)
		}
	}
	for _, folder := range folders {
		inUse := slices.ContainsFunc(mounted, func(path string) bool { return pathutil.Within(path, folder) })
		if inUse || !pathutil.IsBlank(filepath.Join(s.Plan.Dir, folder)) {
			continue
		}
		if err := s.Files.Empty(ctx, folder); err != nil {
			return fmt.Errorf("empty %s: %w", folder, err)
		}
	}
	return nil
}
