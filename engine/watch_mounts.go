package engine

import (
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// mount is what lay at a path of the repository when a service that binds it started.
// The container holds on to that very file or folder, whatever takes its name later.
type mount struct {
	path          string
	inode         uint64
	exists, isDir bool
}

func (w *watch) mountAt(path string) mount {
	file := filepath.Join(w.plan.Dir, path)
	if filepath.IsLocal(path) {
		file = filepath.Join(w.workspace.Dir(), path)
	}
	info, err := os.Stat(file)
	if err != nil {
		return mount{path: path}
	}
	return mount{path: path, inode: mirror.StampOf(filepath.Dir(file), info).Inode, exists: true, isDir: info.IsDir()}
}

// noteMounts is for each operation as it begins.
func (w *watch) noteMounts(operation string) {
	for _, op := range w.plan.Operations {
		if op.ID == operation && op.Start != nil {
			w.mounts[op.ID] = nil
			for _, bind := range redo.Binds(w.plan, w.definition(op.Start.Container)) {
				w.mounts[op.ID] = append(w.mounts[op.ID], w.mountAt(bind.Path))
			}
		}
	}
}

// checkMounts marks the services that no longer see what they have mounted. Only a new container can do
// without a source, or take a folder in the place of a file.
func (w *watch) checkMounts() {
	for _, op := range w.plan.Operations {
		for _, was := range w.mounts[op.ID] {
			switch now, cause := w.mountAt(was.path), redo.Describe([]string{was.path}); {
			case now == was || !was.exists:
			case now.exists && now.isDir == was.isDir:
				w.tracker.Restart(op.Start.Service, cause)
			default:
				w.tracker.Died(op.Start.Service, cause)
			}
		}
	}
}
