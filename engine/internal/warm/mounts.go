package warm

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

// mount is stored, as part of a [memory].
type mount struct {
	Path   string `json:"path"`
	Inode  uint64 `json:"inode,omitempty"`
	Exists bool   `json:"exists,omitempty"`
	IsDir  bool   `json:"is_dir,omitempty"`
}

func (m *mounts) at(path string) mount {
	file := filepath.Join(m.session.Plan.Dir, path)
	if m.session.Plan.InWorkspace(path) {
		file = filepath.Join(m.session.Files.Local().Dir(), path)
	}
	info, err := os.Stat(file)
	if err != nil {
		return mount{Path: path}
	}
	return mount{Path: path, Inode: mirror.StampOf(filepath.Dir(file), info).Inode, Exists: true, IsDir: info.IsDir()}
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
			now, cause := m.at(was.Path), redo.Describe([]string{was.Path})
			switch {
			case now == was || !was.Exists:
			case now.Exists && now.IsDir == was.IsDir:
				tracker.Restart(op.Start.Service, cause)
			default:
				tracker.Died(op.Start.Service, cause)
			}
		}
	}
}
