package watch

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
	"github.com/cuebox/cuebox/engine/plan"
)

// mounts remembers what lay at the paths that each service binds, when it started.
// The container holds on to that very file or folder, whatever takes its name later.
type mounts struct {
	session *session.Session
	mu      sync.Mutex
	byStart map[string][]mount
}

type mount struct {
	path          string
	inode         uint64
	exists, isDir bool
}

func (m *mounts) at(path string) mount {
	file := filepath.Join(m.session.Plan.Dir, path)
	if filepath.IsLocal(path) {
		file = filepath.Join(m.session.Files.Local().Dir(), path)
	}
	info, err := os.Stat(file)
	if err != nil {
		return mount{path: path}
	}
	return mount{path: path, inode: mirror.StampOf(filepath.Dir(file), info).Inode, exists: true, isDir: info.IsDir()}
}

// note is for the start of each operation.
func (m *mounts) note(op plan.Operation) {
	if op.Start == nil {
		return
	}
	s := m.session
	var found []mount
	for _, bind := range redo.Binds(s.Plan.Plan, s.Plan.Container(op.Start.Container)) {
		found = append(found, m.at(bind.Path))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byStart[op.ID] = found
}

// markLost marks the services that no longer see what they have mounted. Only a new container can do
// without a source, or take a folder in the place of a file.
func (m *mounts) markLost(tracker *redo.Tracker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, op := range m.session.Plan.Of(plan.KindStart) {
		for _, was := range m.byStart[op.ID] {
			now, cause := m.at(was.path), redo.Describe([]string{was.path})
			switch {
			case now == was || !was.exists:
			case now.exists && now.isDir == was.isDir:
				tracker.Restart(op.Start.Service, cause)
			default:
				tracker.Died(op.Start.Service, cause)
			}
		}
	}
}
