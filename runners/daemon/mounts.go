package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// prepareMounts returns mounts as this engine must be given them.
func (p place) prepareMounts(mounts []runners.Mount, workspace string) ([]runners.Mount, error) {
	mounts = slices.Clone(mounts)
	for i := range mounts {
		switch mount := &mounts[i]; {
		case mount.Type == runners.MountBind:
			if err := p.prepareBind(mount, workspace); err != nil {
				return nil, err
			}
		case mount.Type == runners.MountTmpfs && mount.NoCopy && p.engine.Info().Name == "podman":
			mount.Options = append(slices.Clip(mount.Options), "notmpcopyup")
		}
	}
	return mounts, nil
}

// prepareBind makes sure that a mount of the workspace will not be empty.
//
// An engine that cannot see the workspace would make an empty folder of its own
// for a missing source. So missing ones are made here, and the engine is told to make none.
func (p place) prepareBind(mount *runners.Mount, workspace string) error {
	mount.Relabel = mount.Relabel && p.engine.Info().SELinux
	inWorkspace := isBelow(mount.Source, workspace)
	if p.host.Info().Remote {
		// A path of this machine that the host lacks must not turn into an empty folder there.
		mount.CreateSource = mount.CreateSource && inWorkspace
		mount.Source = path.Clean(mount.Source)
		return nil
	}
	mount.Source = cleanSource(mount.Source)
	if !inWorkspace {
		return nil
	}
	if p.engine.Info().Distant {
		return p.outOfSight(mount.Source, "")
	}
	if _, err := os.Stat(mount.Source); errors.Is(err, fs.ErrNotExist) && mount.CreateSource {
		if err := os.MkdirAll(mount.Source, 0o755); err != nil {
			return err
		}
	}
	mount.CreateSource = false
	return nil
}

// cleanSource keeps the slashes of a path such as /var/run/docker.sock, which on Windows is one of the engine's machine.
// There a leading pair of them stays too, as it may begin the name of a share.
func cleanSource(source string) string {
	switch {
	case strings.HasPrefix(source, "//") && filepath.VolumeName(source) != "":
		return "/" + path.Clean(source)
	case strings.HasPrefix(source, "/"):
		return path.Clean(source)
	}
	return filepath.Clean(source)
}

func isBelow(file, folder string) bool {
	slashed := func(name string) string { return strings.TrimSuffix(path.Clean(filepath.ToSlash(name)), "/") + "/" }
	return folder != "" && strings.HasPrefix(slashed(file), slashed(folder))
}

// explainMounts recognises an engine's complaint about a source that is plainly there.
func (p place) explainMounts(mounts []runners.Mount, err error) error {
	said := err.Error()
	if p.host.Info().Remote || strings.Contains(said, "not a directory") {
		return err
	}
	for _, mount := range mounts {
		if mount.Type != runners.MountBind || !strings.Contains(said, mount.Source) {
			continue
		}
		if _, err := os.Stat(mount.Source); err == nil {
			return p.outOfSight(mount.Source, said)
		}
	}
	return err
}

func (p place) outOfSight(source, said string) error {
	return &runners.Failure{
		Message: fmt.Sprintf("the engine at %s cannot see %s, so a mount of it would be empty", p.engine.Info().Endpoint, source),
		Said:    said,
		Fix:     "Move it into the repository and let the workspace be a copy,\nor run the whole sandbox on the engine's machine with --host.",
	}
}
