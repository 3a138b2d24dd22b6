package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/stack"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// maxDepth bounds reclaiming, which gains one level of folders a pass.
const maxDepth = 256

func workspaceOptions(p *plan.Plan) workspace.Options {
	w := p.Workspace
	return workspace.Options{Strategy: w.Strategy, Source: p.Dir, Ref: w.Ref, Exclude: w.Exclude, Cache: w.Cache}
}

func (s *sandbox) createWorkspace(ctx context.Context) error {
	if s.workspace == nil {
		created, err := s.origin.workspace(ctx, s)
		if err != nil {
			return err
		}
		s.workspace = created
		for _, link := range created.Links() {
			if link.Writable {
				s.warnf("%s is a link to %s, outside the sandbox: what is written through it stays", link.Path, link.Target)
			}
		}
	}
	dir, err := s.stack.Host.Push(ctx, s.id, s.workspace.Dir())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.Workspace = dir
	return err
}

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

// settleWorkspace makes the local workspace hold, readably, all that the sandbox has written.
func (s *sandbox) settleWorkspace(ctx context.Context) error {
	return s.settle(ctx, func(string) bool { return true })
}

// settleChanges spares the files of running services unless the changes cannot be read without them.
func (s *sandbox) settleChanges(ctx context.Context) error {
	needed := sync.OnceValue(func() bool {
		diff, err := s.workspace.Diff(ctx)
		return err != nil || diff.WritePatch(io.Discard) != nil
	})
	return s.settle(ctx, func(string) bool { return needed() })
}

// mayHold reports whether a glob could match the path name, or something in it.
func mayHold(name string, globs []string) bool {
	return name == "." || slices.ContainsFunc(globs, func(glob string) bool {
		base := path.Clean(glob)
		if strings.ContainsAny(base, `*?[{\`) {
			base, _ = doublestar.SplitPattern(base)
		}
		return base == "." || strings.HasPrefix(name+"/", base+"/") || strings.HasPrefix(base, name+"/")
	})
}

// settle takes back from other users only the paths that are wanted, since a service may be running on them.
func (s *sandbox) settle(ctx context.Context, wanted func(name string) bool) error {
	if s.plan.Workspace.Strategy != workspace.None && s.stack.Engine != nil {
		for range maxDepth {
			foreign, err := s.workspace.Foreign()
			foreign = slices.DeleteFunc(foreign, func(name string) bool { return !wanted(filepath.ToSlash(name)) })
			if err != nil {
				return err
			} else if len(foreign) == 0 {
				break
			} else if err := s.reclaim(ctx, s.workspace.Dir(), foreign); err != nil {
				return err
			}
		}
	}
	return s.pullAll(ctx)
}

func (s *sandbox) releaseWorkspace(ctx context.Context) error {
	err := s.workspaces.Release(ctx, s.id)
	for range maxDepth {
		foreign, ok := errors.AsType[*workspace.ForeignError](err)
		if !ok || s.stack.Engine == nil {
			break
		}
		if err := s.reclaim(ctx, foreign.Dir, foreign.Paths); err != nil {
			return err
		}
		err = s.workspaces.Release(ctx, s.id)
	}
	return err
}

func (s *sandbox) reclaim(ctx context.Context, dir string, paths []string) error {
	foreign := make([]stack.Foreign, len(paths))
	for i, name := range paths {
		info, err := os.Lstat(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		foreign[i] = stack.Foreign{Path: name, IsDir: info.IsDir()}
	}
	if err := s.stack.Reclaim(ctx, dir, foreign, s.images()); err != nil {
		return fmt.Errorf("take back the files that containers wrote in %s: %w", dir, err)
	}
	return nil
}

// images returns those that the sandbox's containers are made from.
func (s *sandbox) images() []string {
	var images []string
	for _, op := range s.plan.Operations {
		if op.Pull != nil {
			images = append(images, op.Pull.Image)
		} else if op.Build != nil {
			images = append(images, s.named(op.Build.Tag))
		}
	}
	return slices.Compact(images)
}

func (r *round) collectArtifacts(ctx context.Context, globs []string) error {
	if r.workspace == nil || r.current().Workspace == "" {
		return errUnreachable
	}
	if err := r.settle(ctx, func(name string) bool { return mayHold(name, globs) }); err != nil {
		return err
	}
	dir := r.store.Logs(r.id, "artifacts")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	files, err := r.workspace.Collect(globs, dir, r.mask.Writer)
	if files > 0 {
		r.result.Artifacts = dir
	}
	return err
}
