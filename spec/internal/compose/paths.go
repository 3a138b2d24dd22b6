package compose

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
)

// absolutePaths holds the paths that the files spell from the top of the file system.
// compose-go makes every path absolute, and keeps no record of which were.
type absolutePaths map[string]bool

// note takes any interpolated value: a path, SOURCE:TARGET or NAME=PATH.
func (a absolutePaths) note(value string) {
	_, assigned, _ := strings.Cut(value, "=")
	drive := filepath.VolumeName(value)
	source, _, _ := strings.Cut(value[len(drive):], ":")
	for _, path := range []string{value, assigned, drive + source} {
		if rest, ok := strings.CutPrefix(path, "~"); ok {
			home, _ := os.UserHomeDir()
			path = filepath.Join(home, rest)
		}
		if filepath.IsAbs(path) {
			a[filepath.Clean(path)] = true
		}
	}
}

// restore makes each relative path that leaves root relative again, to root.
// Such a path moves with the checkout, and an absolute one does not.
func (a absolutePaths) restore(project *types.Project, root string) {
	restored := func(path string) string {
		relative, err := filepath.Rel(root, path)
		if err != nil || filepath.IsLocal(relative) || a[filepath.Clean(path)] {
			return path
		}
		return relative
	}
	restoreBinds := func(volumes []types.ServiceVolumeConfig) {
		for i, volume := range volumes {
			if volume.Type == types.VolumeTypeBind {
				volumes[i].Source = restored(volume.Source)
			}
		}
	}
	for _, service := range project.Services {
		restoreBinds(service.Volumes)
		for _, hook := range service.PreStart {
			restoreBinds(hook.Volumes)
		}
		if build := service.Build; build != nil {
			build.Context = restored(build.Context)
			for name, context := range build.AdditionalContexts {
				build.AdditionalContexts[name] = restored(context)
			}
		}
	}
	for _, volume := range project.Volumes {
		if device, ok := volume.DriverOpts["device"]; ok {
			volume.DriverOpts["device"] = restored(device)
		}
	}
	for name, secret := range project.Secrets {
		secret.File = restored(secret.File)
		project.Secrets[name] = secret
	}
	for name, config := range project.Configs {
		config.File = restored(config.File)
		project.Configs[name] = config
	}
}

// bindWorkspace makes binds of the mounts such as "${CUEBOX_WORKSPACE}/data:/data", whose source compose-go takes for a volume's name.
func bindWorkspace(services map[string]any) {
	for _, service := range services {
		keys, _ := service.(map[string]any)
		mounts, _ := keys["volumes"].([]any)
		for _, item := range mounts {
			mount, _ := item.(map[string]any)
			if source, _ := mount["source"].(string); mount["type"] == types.VolumeTypeVolume && strings.HasPrefix(source, "${CUEBOX_WORKSPACE}") {
				bind := map[string]any{"create_host_path": true}
				options, _ := mount["bind"].(map[string]any)
				maps.Copy(bind, options)
				mount["type"], mount["bind"] = types.VolumeTypeBind, bind
				delete(mount, "volume")
			}
		}
	}
}
