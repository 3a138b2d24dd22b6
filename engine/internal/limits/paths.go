package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/rules"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// Paths holds containers and builds to the allowed paths. The plan has checked
// them, but an earlier step may have made a link of one since.
type Paths struct {
	Plan *index.Plan
	// Workspace is its path on this machine, and Top that of the folder which workspace.root names.
	Workspace, Top string
	// Hidden holds what nothing in a constrained sandbox may touch: the records, the policies and the engine's socket.
	Hidden []string
}

// GuardsPaths reports whether limits bear on what containers and builds may read and write.
func GuardsPaths(limits spec.Limits) bool { return limits.Offline() || limits.LimitsWrites() }

// CheckBinds refuses a planned container whose mounts lead out of the allowed paths.
func (ps Paths) CheckBinds(planned runners.Container) error {
	var errs []error
	for _, mount := range planned.Mounts {
		if mount.Type == runners.MountBind {
			errs = append(errs, ps.check(mount.Source, !mount.ReadOnly))
		}
		if volume := ps.Plan.Volume(mount.Source); volume != nil && volume.Options["device"] != "" && volume.Options["type"] != "tmpfs" {
			errs = append(errs, ps.check(volume.Options["device"], !slices.Contains(strings.Split(volume.Options["o"], ","), "ro")))
		}
	}
	return errors.Join(errs...)
}

// CheckBuild refuses a planned build whose files lie outside the allowed paths.
func (ps Paths) CheckBuild(build plan.Build) error {
	files := []string{build.Context, build.Dockerfile}
	for _, secret := range build.Secrets {
		files = append(files, secret.File)
	}
	var errs []error
	for _, file := range files {
		if file != "" {
			errs = append(errs, ps.check(file, false))
		}
	}
	return errors.Join(errs...)
}

func (ps Paths) check(planned string, writable bool) error {
	values := symbol.Values{plan.WorkspaceDir: ps.Workspace, plan.SourceDir: ps.Plan.Dir}
	written := path.Clean(filepath.ToSlash(values.String(planned)))
	allowed := rules.Paths{Limits: ps.Plan.Limits, Workspace: filepath.ToSlash(ps.Top), Real: pathutil.Real}
	if allowed.Allows(written, writable) {
		return nil
	}
	message := fmt.Sprintf("%s leads to %s, which is outside the allowed paths", written, pathutil.Real(written))
	return spec.Problems{{Field: "constraints." + rules.PathField(writable), Message: message}}
}

// Mounts returns the mounts that an expanded container gets: its own, and those that cover the hidden paths in them.
func (ps Paths) Mounts(create plan.Create) []runners.Mount {
	mounts := slices.DeleteFunc(slices.Clone(create.Container.Mounts), func(mount runners.Mount) bool {
		_, err := os.Stat(mount.Source) // as on the host, what may be read need not exist
		return create.Service == "" && mount.Type == runners.MountBind && mount.ReadOnly && errors.Is(err, fs.ErrNotExist)
	})
	var covers []runners.Mount
	for _, hidden := range ps.Hidden {
		hidden = pathutil.Real(hidden)
		info, err := os.Stat(hidden)
		for _, mount := range mounts {
			source := pathutil.Real(mount.Source)
			if err != nil || mount.Type != runners.MountBind || !pathutil.Within(hidden, source) {
				continue
			}
			cover := runners.Mount{Type: runners.MountBind, Source: "/dev/null", Target: path.Join(mount.Target, hidden[len(source):]), ReadOnly: true}
			if info.IsDir() {
				cover.Type, cover.Source, cover.NoCopy = runners.MountTmpfs, "", true
			}
			covers = append(covers, cover)
		}
	}
	return append(mounts, covers...)
}

// Confinement returns what a command on the host is held to, less the ports that it may reach.
func (ps Paths) Confinement() runners.Confinement {
	limits := ps.Plan.Limits
	confinement := runners.Confinement{
		Write: slices.Concat([]string{ps.Top}, limits.AllowedWritePaths), Read: limits.AllowedReadPaths,
		ReadOnlyRoot: limits.LimitsWrites(), ListedOnly: limits.AllowedReadPaths != nil, Hide: ps.Hidden,
		CPUs: limits.CPUs, Memory: int64(limits.Memory), Pids: limits.Pids, MaxFileSize: int64(limits.MaxFileSize),
	}
	switch limits.Network {
	case "none":
		confinement.Network = runners.NetworkNone
	case "services":
		confinement.Network = runners.NetworkPrivate
	}
	return confinement
}
