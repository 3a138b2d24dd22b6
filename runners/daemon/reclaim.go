package daemon

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const reclaimMount = "/cuebox-workspace"

// Reclaim needs no root: it mounts the folder into a container that never starts, and unpacks
// the same paths over themselves with a new owner. So any of images will do, with or without a shell.
func (s *sandbox) Reclaim(ctx context.Context, foreign *runners.ForeignError, images []string) error {
	name := runners.ProjectName(s.id) + "_reclaim"
	err := errors.New("the sandbox has no image to do it with")
	for _, image := range images {
		err = s.createHelper(ctx, runners.Container{
			Name: name, Image: image, Command: []string{"never-started"},
			Mounts: []runners.Mount{{Type: runners.MountBind, Source: foreign.Dir, Target: reclaimMount}},
		})
		if !errors.Is(err, runners.ErrNotFound) {
			break
		}
	}
	if err == nil {
		err = errors.Join(s.chown(ctx, name, foreign), s.Remove(ctx, runners.KindContainer, name))
	}
	if err != nil {
		return fmt.Errorf("take back the files that containers wrote in %s: %w", foreign.Dir, err)
	}
	return nil
}

func (s *sandbox) chown(ctx context.Context, container string, foreign *runners.ForeignError) error {
	// A rootless engine shows its user to containers as root.
	owner := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}
	if !s.engine.Info().Rootless {
		owner.Uid, owner.Gid = s.place.host.Info().UID, s.place.host.Info().GID
	}
	err := unpack(ctx, s.engine, container, reclaimMount, func(archive *tar.Writer) error {
		for _, folder := range foreign.Folders {
			owner.Name = folder + "/"
			if err := archive.WriteHeader(&owner); err != nil {
				return err
			}
		}
		return nil
	})
	for _, file := range foreign.Files {
		err = errors.Join(err, s.chownFile(ctx, container, path.Join(reclaimMount, file), owner.Uid, owner.Gid))
	}
	return err
}

// chownFile goes through a spool, because an engine locks a container for each copy.
func (s *sandbox) chownFile(ctx context.Context, container, file string, uid, gid int) error {
	spool, err := os.CreateTemp(s.scratch, "spool-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	if err := s.engine.CopyFrom(ctx, container, file, spool); err != nil {
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	original := tar.NewReader(spool)
	header, err := original.Next()
	if err != nil {
		return err
	}
	header.Uid, header.Gid, header.Uname, header.Gname = uid, gid, "", ""
	header.Mode = header.Mode&0o777 | 0o600
	return unpack(ctx, s.engine, container, path.Dir(file), func(archive *tar.Writer) error {
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.CopyN(archive, original, header.Size)
		return err
	})
}

// unpack streams what fill writes into a container's folder.
func unpack(ctx context.Context, engine runners.Containers, container, dir string, fill func(*tar.Writer) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		archive := tar.NewWriter(writer)
		writer.CloseWithError(errors.Join(fill(archive), archive.Close()))
	}()
	return engine.CopyTo(ctx, container, dir, reader)
}
