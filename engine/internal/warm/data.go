package warm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/redo"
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
	for _, bind := range redo.Binds(s.Plan.Plan, op.Create.Container) {
		isData := !bind.ReadOnly && s.Plan.Workspace.Holds(bind.Path) && isEmpty(filepath.Join(s.Files.Local().Dir(), bind.Path))
		if isData && !slices.Contains(d.byCreate[op.ID], bind.Path) {
			d.byCreate[op.ID] = append(d.byCreate[op.ID], bind.Path)
		}
	}
}

// isEmpty is also true of a folder that is missing, or holds only what makes git keep it.
func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	isContent := func(entry fs.DirEntry) bool {
		return !strings.HasPrefix(entry.Name(), ".git") && entry.Name() != ".keep"
	}
	return errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(entries, isContent)
}

// empty is for when the containers that these operations create have been removed.
// It spares a folder that a container which stays has mounted too, and one that the user has put files in since.
func (d *dataFolders) empty(ctx context.Context, s *session.Session, operations []plan.Operation) error {
	var folders, mounted []string
	for _, op := range s.Plan.Of(plan.KindCreate) {
		if slices.ContainsFunc(operations, func(redone plan.Operation) bool { return redone.ID == op.ID }) {
			folders = append(folders, d.byCreate[op.ID]...)
			continue
		}
		for _, bind := range redo.Binds(s.Plan.Plan, op.Create.Container) {
			mounted = append(mounted, bind.Path)
		}
	}
	for _, folder := range folders {
		inUse := slices.ContainsFunc(mounted, func(path string) bool { return strings.HasPrefix(path+"/", folder+"/") })
		if inUse || !isEmpty(filepath.Join(s.Plan.Dir, folder)) {
			continue
		}
		if err := s.Files.Empty(ctx, folder); err != nil {
			return fmt.Errorf("empty %s: %w", folder, err)
		}
	}
	return nil
}
