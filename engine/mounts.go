package engine

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// prepare expands a planned container, and makes sure that its mounts of the workspace will not be empty.
//
// An engine that cannot see the workspace would make an empty folder of its own
// for a missing source. So missing ones are made here, and the engine is told to make none.
func (s *sandbox) prepare(planned plan.Create) (plan.Create, error) {
	create := expand(planned, s.symbols(inContainer))
	for i := range create.Container.Mounts {
		mount := &create.Container.Mounts[i]
		if mount.Type != runners.MountBind {
			continue
		}
		mount.Relabel = mount.Relabel && s.stack.Engine.Info().SELinux
		if s.stack.Host.Info().Remote {
			// A path of this machine that the host lacks must not turn into an empty folder there.
			mount.CreateSource = mount.CreateSource && strings.HasPrefix(planned.Container.Mounts[i].Source, plan.WorkspaceDir)
			mount.Source = path.Clean(mount.Source)
			continue
		}
		mount.Source = filepath.Clean(mount.Source)
		if !strings.HasPrefix(planned.Container.Mounts[i].Source, plan.WorkspaceDir) {
			continue
		}
		if s.stack.Engine.Info().Distant {
			return create, s.outOfSight(mount.Source)
		}
		if _, err := os.Stat(mount.Source); errors.Is(err, fs.ErrNotExist) && mount.CreateSource {
			if err := os.MkdirAll(mount.Source, 0o755); err != nil {
				return create, err
			}
		}
		mount.CreateSource = false
	}
	return create, nil
}

// explainMounts recognises an engine's complaint about a source that is plainly there.
func (s *sandbox) explainMounts(container runners.Container, err error) error {
	for _, mount := range container.Mounts {
		if err != nil && mount.Type == runners.MountBind && strings.Contains(err.Error(), mount.Source) && !s.stack.Host.Info().Remote {
			if _, statErr := os.Stat(mount.Source); statErr == nil && !strings.Contains(err.Error(), "not a directory") {
				return s.outOfSight(mount.Source).With("the engine said", err.Error())
			}
		}
	}
	return err
}

func (s *sandbox) outOfSight(source string) *fault.Error {
	return fault.Newf("the engine at %s cannot see %s, so a mount of it would be empty", s.stack.Engine.Info().Endpoint, source).
		Fixf("Set CUEBOX_STATE_DIR to a folder that the engine sees under the same path,\nor run the whole sandbox on the engine's machine with --host.")
}
