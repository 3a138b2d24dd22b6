package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/hostpath"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// guardsBinds reports whether the paths that an engine is given must be looked at again. The plan
// has checked them, but an earlier step may have made a link of one since.
func (s *sandbox) guardsBinds() bool {
	return (s.plan.Limits.Offline() || s.plan.Limits.LimitsWrites()) && !s.stack.Host.Info().Remote
}

// prepareHeld is prepare for a container that is held to the limits on paths.
func (s *sandbox) prepareHeld(planned plan.Create) (plan.Create, error) {
	if !s.guardsBinds() {
		return s.prepare(planned)
	}
	if err := s.checkBinds(planned.Container); err != nil {
		return planned, err
	}
	create, err := s.prepare(planned)
	mounts := slices.DeleteFunc(create.Container.Mounts, func(mount runners.Mount) bool {
		_, err := os.Stat(mount.Source) // as on the host, what may be read need not exist
		return create.Service == "" && mount.Type == runners.MountBind && mount.ReadOnly && errors.Is(err, fs.ErrNotExist)
	})
	create.Container.Mounts = slices.Concat(mounts, s.covers(mounts))
	return create, err
}

// checkBinds refuses a container whose mounts lead out of the allowed paths.
func (s *sandbox) checkBinds(planned runners.Container) error {
	if !s.guardsBinds() {
		return nil
	}
	var errs []error
	workspace := s.current().Workspace
	for _, mount := range planned.Mounts {
		if mount.Type == runners.MountBind {
			errs = append(errs, s.checkPath(workspace, mount.Source, !mount.ReadOnly))
		}
		for _, op := range s.plan.Operations {
			if volume := op.Volume; volume != nil && volume.Name == mount.Source && volume.Options["device"] != "" && volume.Options["type"] != "tmpfs" {
				errs = append(errs, s.checkPath(workspace, volume.Options["device"], !slices.Contains(strings.Split(volume.Options["o"], ","), "ro")))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *sandbox) checkPath(workspace, planned string, writable bool) error {
	limits := s.plan.Limits
	allowed, field := slices.Concat([]string{workspace}, limits.AllowedWritePaths), "allowed_write_paths"
	if !writable {
		allowed, field = append(allowed, limits.AllowedReadPaths...), "allowed_read_paths"
	}
	written := path.Clean(filepath.ToSlash(symbols{plan.WorkspaceDir: workspace, plan.SourceDir: s.plan.Dir}.expand(planned)))
	file := hostpath.Real(written)
	// A listed path within a writable one is no root of its own: it may be the very link.
	for _, root := range allowed[:1+len(limits.AllowedWritePaths)] {
		if root = filepath.ToSlash(root); written != root && hostpath.Within(written, root) {
			allowed = slices.DeleteFunc(slices.Clone(allowed), func(other string) bool { return other != root && hostpath.Within(other, root) })
		}
	}
	if slices.ContainsFunc(allowed, func(folder string) bool { return hostpath.Within(file, hostpath.Real(folder)) }) {
		return nil
	}
	return spec.Problems{{Field: "constraints." + field, Message: fmt.Sprintf("%s leads to %s, which is outside the allowed paths", written, file)}}
}

// checkBuild refuses a build whose files lie outside the allowed paths. They are read on this machine, wherever the sandbox is.
func (s *sandbox) checkBuild(ctx context.Context, build plan.Build) error {
	if !s.plan.Limits.Offline() && !s.plan.Limits.LimitsWrites() {
		return nil
	}
	files := []string{build.Context, build.Dockerfile}
	for _, secret := range build.Secrets {
		files = append(files, secret.File)
	}
	errs := []error{s.pullReadable(ctx)}
	for _, file := range files {
		if file != "" {
			errs = append(errs, s.checkPath(s.workspace.Dir(), file, false))
		}
	}
	return errors.Join(errs...)
}

// covers returns the mounts that hide cuebox's own paths, where an allowed folder holds them.
func (s *sandbox) covers(mounts []runners.Mount) (covers []runners.Mount) {
	for _, own := range s.ownPaths() {
		own = hostpath.Real(own)
		info, err := os.Stat(own)
		for _, mount := range mounts {
			if source := hostpath.Real(mount.Source); err == nil && mount.Type == runners.MountBind && hostpath.Within(own, source) {
				cover := runners.Mount{Type: runners.MountBind, Source: "/dev/null", Target: path.Join(mount.Target, own[len(source):]), ReadOnly: true}
				if info.IsDir() {
					// Podman would fill the cover with a copy of what it covers.
					cover.Type, cover.Source, cover.Options = runners.MountTmpfs, "", s.emptyTmpfs()
				}
				covers = append(covers, cover)
			}
		}
	}
	return covers
}

func (s *sandbox) emptyTmpfs() []string {
	if s.stack.Engine.Info().Name == "podman" {
		return []string{"notmpcopyup"}
	}
	return nil
}
