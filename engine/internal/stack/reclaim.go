package stack

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"time"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

const reclaimMount = "/cuebox-workspace"

// Foreign is a folder or file that a container left to another user.
type Foreign struct {
	// Path is slash-separated and relative to the folder being reclaimed.
	Path  string
	IsDir bool
}

// Reclaim gives paths under dir back to the host's user, without root: it mounts
// dir into a container that never starts, and unpacks the same paths over themselves
// with a new owner. So any of images will do, with or without a shell.
func (s *Stack) Reclaim(ctx context.Context, dir string, paths []Foreign, images []string) error {
	name := ProjectName(s.Sandbox) + "_reclaim"
	err := errors.New("the sandbox has no image to do it with")
	for _, image := range images {
		err = s.Create(ctx, plan.Create{Container: runners.Container{
			Name: name, Image: image, Command: []string{"never-started"},
			Labels:     map[string]string{plan.Label: s.Sandbox},
			Mounts:     []runners.Mount{{Type: runners.MountBind, Source: dir, Target: reclaimMount}},
			Networking: runners.Networking{Mode: "none"},
		}})
		if !errors.Is(err, runners.ErrNotFound) {
			break
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(s.chown(ctx, name, paths), s.Discard(ctx, name))
}

func (s *Stack) chown(ctx context.Context, container string, paths []Foreign) error {
	// A rootless engine shows its user to containers as root.
	owner := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}
	if !s.Engine.Info().Rootless {
		owner.Uid, owner.Gid = s.Host.Info().UID, s.Host.Info().GID
	}
	var files []string
	err := s.unpack(ctx, container, reclaimMount, func(archive *tar.Writer) error {
		for _, foreign := range paths {
			if owner.Name = foreign.Path + "/"; !foreign.IsDir {
				files = append(files, path.Join(reclaimMount, foreign.Path))
			} else if err := archive.WriteHeader(&owner); err != nil {
				return err
			}
		}
		return nil
	})
	for _, file := range files {
		err = errors.Join(err, s.chownFile(ctx, container, file, owner.Uid, owner.Gid))
	}
	return err
}

// chownFile goes through a spool, because an engine locks a container for each copy.
func (s *Stack) chownFile(ctx context.Context, container, file string, uid, gid int) error {
	spool, err := os.CreateTemp(s.Scratch, "spool-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	if err := s.Engine.CopyFrom(ctx, container, file, spool); err != nil {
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
	return s.unpack(ctx, container, path.Dir(file), func(archive *tar.Writer) error {
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.CopyN(archive, original, header.Size)
		return err
	})
}

// unpack streams what fill writes into a container's folder.
func (s *Stack) unpack(ctx context.Context, container, dir string, fill func(*tar.Writer) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		archive := tar.NewWriter(writer)
		writer.CloseWithError(errors.Join(fill(archive), archive.Close()))
	}()
	return s.Engine.CopyTo(ctx, container, dir, reader)
}
