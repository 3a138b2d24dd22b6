package redo

import (
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Bind is a file or folder of the repository, or from beside it, that a container has mounted.
type Bind struct {
	// Path is relative to the repository.
	Path, Target string
	ReadOnly     bool
}

// Binds returns what a container mounts from the repository, directly or through a volume that stands for a folder.
func Binds(p *plan.Plan, container runners.Container) []Bind {
	var binds []Bind
	for _, mount := range container.Mounts {
		for _, root := range []string{plan.WorkspaceDir, plan.SourceDir} {
			if rest, ok := strings.CutPrefix(origin(p, mount), root); ok {
				binds = append(binds, Bind{path.Clean("./" + rest), mount.Target, mount.ReadOnly})
			}
		}
	}
	return binds
}

func origin(p *plan.Plan, mount runners.Mount) string {
	for _, op := range p.Operations {
		if op.Volume != nil && isNamedVolume(mount) && op.Volume.Name == mount.Source {
			return op.Volume.Options["device"]
		}
	}
	return mount.Source
}

func isNamedVolume(mount runners.Mount) bool {
	return mount.Type == runners.MountVolume && mount.Source != ""
}

func mounted(files []string, binds ...Bind) []string {
	return filter(files, func(file string) bool { return isMounted(file, binds) })
}

func isMounted(file string, binds []Bind) bool {
	return slices.ContainsFunc(binds, func(bind Bind) bool { return pathutil.Overlap(file, bind.Path) })
}
