package session

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace"
)

// Empty removes all that is in one folder of a copied workspace, whoever wrote it. No container may be using it.
func (f *Files) Empty(ctx context.Context, folder string) error {
	// A carried workspace loses there only what was seen here.
	if f.Carried() {
		if err := f.PullReadable(ctx); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(f.local.Top())
	if err != nil {
		return err
	}
	defer root.Close()
	inTop := f.local.FromTop(folder)
	err = f.reclaiming(ctx, func() error {
		names, err := workspace.Foreign(f.local.Top())
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(filepath.ToSlash(name)+"/", inTop+"/") })
		if err == nil && len(names) > 0 {
			return foreignError(f.local.Top(), names)
		}
		return cmp.Or(err, root.RemoveAll(inTop), root.MkdirAll(inTop, 0o755))
	})
	if err != nil {
		return err
	}
	return f.reclaiming(ctx, func() error { return f.Push(ctx, folder) })
}
