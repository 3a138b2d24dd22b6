package execute

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/spec"
)

// collectArtifacts saves the artifacts in place of any that were saved before, unless the disk has no room for the new ones.
func (o *operator) collectArtifacts(ctx context.Context, artifacts []string) error {
	s := o.session
	dir := s.Env.Store.Logs(s.ID, "artifacts")
	draft := dir + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	collected, err := collectAll(ctx, s, artifacts, draft)
	if _, none := os.Stat(dir); none == nil && (errors.Is(err, syscall.ENOSPC) || err != nil && collected.Files == 0) {
		return errors.Join(err, os.RemoveAll(draft))
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if collected.Files == 0 {
		err = errors.Join(err, os.RemoveAll(draft))
	} else {
		err = errors.Join(err, robustio.Rename(draft, dir))
		o.report.Amend(func(result *event.Result) { result.Artifacts = dir })
	}
	if err == nil && !o.untested && !s.Handle.Record().ReadyAt.IsZero() {
		for _, artifact := range collected.Unmatched {
			o.report.warn(fmt.Sprintf("teardown.artifacts: %q matches no file", artifact))
		}
	}
	return err
}

func collectAll(ctx context.Context, s *session.Session, artifacts []string, dir string) (all workspace.Collected, err error) {
	var inWorkspace []string
	for _, artifact := range artifacts {
		service, glob := spec.SplitArtifact(artifact)
		found, replicas := 0, 0
		for _, op := range s.Plan.Of(plan.KindStart) {
			if op.Start.Service == service {
				files, failure := collectFromContainer(ctx, s, s.Named(op.Start.Container), glob, filepath.Join(dir, "service-"+op.Name))
				found, replicas, err = found+files, replicas+1, errors.Join(err, failure)
			}
		}
		all.Files += found
		if replicas == 0 {
			inWorkspace = append(inWorkspace, artifact)
		} else if found == 0 {
			all.Unmatched = append(all.Unmatched, artifact)
		}
	}
	if len(inWorkspace) == 0 {
		return all, err
	}
	if s.Files.Local() == nil || !s.Files.Pushed() {
		if all.Files == 0 && err == nil {
			err = errNoPlace
		}
		return all, err
	}
	defer s.Files.Close()
	fetched := s.Files.Fetch(ctx, func(name string, isDir bool) bool { return workspace.MayHold(inWorkspace, name, isDir) })
	own, failure := s.Files.Local().Collect(inWorkspace, dir, s.Secrets.Mask.Writer)
	return workspace.Collected{Files: all.Files + own.Files, Unmatched: append(own.Unmatched, all.Unmatched...)}, errors.Join(err, fetched, failure)
}

// collectFromContainer saves what an absolute glob matches in a container, and counts the files.
func collectFromContainer(ctx context.Context, s *session.Session, container, glob, dir string) (int, error) {
	instance, err := s.Sandbox.Attach(container)
	if err != nil {
		return 0, err
	}
	copies, err := workspace.NewCopies(s.Env.Store.Scratch(s.ID))
	if err != nil {
		return 0, err
	}
	defer copies.Close()
	globs := []string{path.Clean("." + path.Clean(glob))}
	err = instance.Read(ctx, pathutil.GlobBase(glob), func(header *tar.Header, content io.Reader) error {
		if !workspace.MayHold(globs, header.Name, header.Typeflag == tar.TypeDir) {
			return nil
		}
		return copies.Add(header, content)
	})
	if errors.Is(err, runners.ErrNotFound) {
		return 0, nil
	}
	for _, name := range copies.Unlinked() {
		err = errors.Join(err, instance.Read(ctx, "/"+name, copies.Add))
	}
	collected, failure := copies.Collect(globs, dir, s.Secrets.Mask.Writer)
	return collected.Files, errors.Join(err, failure)
}
