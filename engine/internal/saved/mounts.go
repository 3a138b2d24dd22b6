package saved

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Mounts reports whether a container mounts the volume of this name.
func Mounts(container runners.Container, volume string) bool {
	return volume != "" && slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return m.Type == runners.MountVolume && m.Source == volume })
}

// IsPrivate reports whether a volume's contents belong to the sandbox, and lie in no folder or device of the host.
func IsPrivate(volume *plan.Volume) bool {
	return volume != nil && !volume.External && (volume.Options["device"] == "" || volume.Options["type"] == "tmpfs")
}

// VolumesOf returns the operations that make the sandbox's own volumes which these containers mount.
func VolumesOf(p *index.Plan, creates []plan.Operation) []plan.Operation {
	return slices.DeleteFunc(slices.Clone(p.Of(plan.KindVolume)), func(op plan.Operation) bool {
		mounts := func(create plan.Operation) bool { return Mounts(create.Create.Container, op.Volume.Name) }
		return !IsPrivate(op.Volume) || !slices.ContainsFunc(creates, mounts)
	})
}

// Writable returns the files and folders of the workspace that a container can write to.
func Writable(p *index.Plan, container runners.Container) (paths []string) {
	for _, bind := range redo.Binds(p.Plan, container) {
		if !bind.ReadOnly && p.InWorkspace(bind.Path) {
			paths = append(paths, bind.Path)
		}
	}
	return paths
}

// Topmost returns the paths that lie in none of the others, sorted.
func Topmost(paths []string) []string {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	return slices.DeleteFunc(slices.Clone(paths), func(file string) bool {
		return slices.ContainsFunc(paths, func(other string) bool { return other != file && pathutil.Within(file, other) })
	})
}

// Anonymous returns the paths at which a container of an image gets volumes that have no name.
func Anonymous(container runners.Container, image runners.Image) (targets []string) {
	mounted := map[string]bool{}
	for _, mount := range container.Mounts {
		mounted[path.Clean(mount.Target)] = true
		if mount.Type == runners.MountVolume && mount.Source == "" {
			targets = append(targets, path.Clean(mount.Target))
		}
	}
	for _, target := range image.Volumes {
		if !mounted[path.Clean(target)] && len(container.VolumesFrom) == 0 {
			targets = append(targets, path.Clean(target))
		}
	}
	return targets
}

// StandIn names the volume that takes the place of an anonymous one of a service's replica.
func StandIn(replica, target string) string { return standInPrefix(replica) + shortDigest(target) }

// StandsInFor reports whether [StandIn] made a name for this replica.
func StandsInFor(volume, replica string) bool {
	return strings.HasPrefix(volume, standInPrefix(replica))
}

func standInPrefix(replica string) string {
	return plan.Project + "_cuebox." + strings.ReplaceAll(replica, "#", "..") + ".at."
}

func shortDigest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:8] }
