package daemon

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

const reclaimMount = "/cuebox-workspace"

// reclaimer is a container that mounts a folder of the host, so that the engine can reach files there that the host's user cannot.
type reclaimer struct {
	engine runners.Containers
	name   string
}

// withReclaimer calls use with one made from each image in turn, until one exists and has the programs that use needs.
func (s *sandbox) withReclaimer(ctx context.Context, folder runners.Mount, images []string, use func(reclaimer) error) error {
	folder.Type, folder.Target = runners.MountBind, reclaimMount
	name := runners.ProjectName(s.id) + "_reclaim"
	err := errors.New("the sandbox has no image to do it with")
	var isolation runners.Isolation
	if s.engine.Info().UserNSRemap {
		isolation.UserNS = "host"
	}
	for _, image := range images {
		// A killed program may have left one.
		if err := s.Remove(ctx, runners.KindContainer, name); err != nil {
			return err
		}
		created := s.pending.createContainer(ctx, s.engine, runners.Container{
			Name: name, Image: image, Entrypoint: []string{"sleep", "86400"}, User: "0", Mounts: []runners.Mount{folder}, Isolation: isolation,
			Labels: map[string]string{runners.Label: s.id}, Networking: runners.Networking{Mode: "none"},
		})
		if errors.Is(created, runners.ErrNotFound) {
			continue
		} else if created != nil {
			return created
		}
		err = errors.Join(use(reclaimer{s.engine, name}), s.Remove(context.WithoutCancel(ctx), runners.KindContainer, name))
		if !errors.Is(err, runners.ErrNoProgram) {
			break
		}
	}
	return err
}

// ReadForeign prefers tar on Podman, whose own copies lose the owners, and folders named dev, proc or sys.
func (s *sandbox) ReadForeign(ctx context.Context, foreign *runners.ForeignError, images []string, visit runners.Visit) error {
	folder, paths := runners.Mount{Source: foreign.Dir, ReadOnly: true}, slices.Concat(foreign.Folders, foreign.Files)
	err := runners.ErrNoProgram
	if s.engine.Info().Name == "podman" {
		err = s.withReclaimer(ctx, folder, images, func(r reclaimer) error { return r.tar(ctx, paths, visit) })
	}
	if errors.Is(err, runners.ErrNoProgram) {
		err = s.withReclaimer(ctx, folder, images, func(r reclaimer) error { return r.copy(ctx, paths, visit) })
	}
	if err != nil {
		return fmt.Errorf("read the files that containers wrote in %s: %w", foreign.Dir, err)
	}
	return nil
}

// copy needs no program in the image. Each call to the engine is slow, so of many paths it reads the folder that holds them all.
func (r reclaimer) copy(ctx context.Context, paths []string, visit runners.Visit) error {
	const few = 8
	wanted := map[string]bool{}
	for _, name := range paths {
		wanted[name] = true
	}
	if len(paths) > few {
		paths = []string{commonFolder(paths)}
	}
	for _, name := range paths {
		err := copyOut(ctx, r.engine, r.name, path.Join(reclaimMount, name), name, func(header *tar.Header, content io.Reader) error {
			for above := header.Name; !wanted[above]; above = path.Dir(above) {
				if above == "." {
					return nil
				}
			}
			return visit(header, content)
		})
		if err != nil && !errors.Is(err, runners.ErrNotFound) {
			return err
		}
	}
	return nil
}

func commonFolder(paths []string) string {
	folder := paths[0]
	for _, name := range paths {
		for folder != "." && !strings.HasPrefix(name+"/", folder+"/") {
			folder = path.Dir(folder)
		}
	}
	return folder
}

// tarRemarks is what tar says of files that a running service changes.
var tarRemarks = regexp.MustCompile(`(?m)^.*(No such file|changed as we read|removed before we read|socket ignored|previous errors).*$`)

func (r reclaimer) tar(ctx context.Context, paths []string, visit runners.Visit) error {
	if err := r.engine.Start(ctx, r.name); lacksProgram(err) {
		return noProgramError{err}
	} else if err != nil {
		return err
	}
	for batch := range slices.Chunk(paths, 1000) {
		if err := posix.ReadArchive(func(w io.Writer) error { return r.runTar(ctx, batch, w) }, path.Clean, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r reclaimer) runTar(ctx context.Context, paths []string, archive io.Writer) error {
	args := []string{"tar", "--numeric-owner", "-C", reclaimMount, "-cf", "-"}
	for _, name := range paths {
		args = append(args, "./"+name)
	}
	var said strings.Builder
	exit, err := r.engine.Exec(ctx, r.name, runners.Exec{
		Args: args, Env: []string{"LC_ALL=C", "TAR_OPTIONS=--no-unquote"}, Streams: runners.Streams{Stdout: archive, Stderr: &said},
	})
	complaints := strings.TrimSpace(tarRemarks.ReplaceAllString(said.String(), ""))
	switch {
	case err != nil || exit == 0:
		return err
	case exit == 126 || exit == 127:
		return runners.ErrNoProgram
	case exit > 2 || said.Len() == 0 || complaints != "":
		return fmt.Errorf("tar exited with status %d: %s", exit, complaints)
	}
	return nil
}

// Reclaim needs no root: it unpacks the same paths over themselves with a new owner, in a
// container that never starts. So any of images will do, with or without a shell, except under userns-remap.
func (s *sandbox) Reclaim(ctx context.Context, foreign *runners.ForeignError, images []string) error {
	// A rootless engine shows its user to containers as root.
	owner := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}
	if !s.engine.Info().Rootless {
		owner.Uid, owner.Gid = s.place.host.Info().UID, s.place.host.Info().GID
	}
	err := s.withReclaimer(ctx, runners.Mount{Source: foreign.Dir}, images, func(r reclaimer) error {
		if s.engine.Info().UserNSRemap {
			return r.runChown(ctx, foreign, owner)
		}
		return errors.Join(r.chownFolders(ctx, foreign, owner), r.chownFiles(ctx, foreign.Files, owner, s.scratch))
	})
	if err != nil {
		return fmt.Errorf("take back the files that containers wrote in %s: %w", foreign.Dir, err)
	}
	return nil
}

func (r reclaimer) chownFolders(ctx context.Context, foreign *runners.ForeignError, owner tar.Header) error {
	folders := slices.Clone(foreign.Folders)
	if foreign.Deep {
		err := r.copy(ctx, foreign.Folders, func(header *tar.Header, _ io.Reader) error {
			if header.Typeflag == tar.TypeDir {
				folders = append(folders, header.Name)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	slices.Sort(folders)
	return unpack(ctx, r.engine, r.name, reclaimMount, func(archive *tar.Writer) error {
		for _, folder := range slices.Compact(folders) {
			owner.Name = folder + "/"
			if err := archive.WriteHeader(&owner); err != nil {
				return err
			}
		}
		return nil
	})
}

// chownFiles goes through a spool, because an engine locks a container for each copy.
func (r reclaimer) chownFiles(ctx context.Context, files []string, owner tar.Header, scratch string) error {
	if len(files) == 0 {
		return nil
	}
	spool, err := os.CreateTemp(scratch, "spool-")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	archive := tar.NewWriter(spool)
	err = r.copy(ctx, files, func(header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil // A further name of the same file is left for the next round.
		}
		err := archive.WriteHeader(&tar.Header{
			Name: header.Name, Size: header.Size, ModTime: header.ModTime, Mode: header.Mode&0o777 | 0o600, Uid: owner.Uid, Gid: owner.Gid,
		})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	})
	if err := cmp.Or(err, archive.Close()); err != nil {
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return r.engine.CopyTo(ctx, r.name, reclaimMount, io.NopCloser(spool))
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

// runChown is for Docker's userns-remap, which shifts the owners in an archive, so that none of them is the host's user.
func (r reclaimer) runChown(ctx context.Context, foreign *runners.ForeignError, owner tar.Header) error {
	errNoChown := fmt.Errorf("under userns-remap that takes an image with sleep, sh, chown and chmod, such as busybox: %w", runners.ErrNoProgram)
	if err := r.engine.Start(ctx, r.name); lacksProgram(err) {
		return errNoChown
	} else if err != nil {
		return err
	}
	const script = `owner=$1 deep=$2; shift 2; chown -h $deep "$owner" "$@" && chmod $deep u+rwX "$@"`
	var deep string
	if foreign.Deep {
		deep = "-R"
	}
	for batch := range slices.Chunk(slices.Concat(foreign.Folders, foreign.Files), 1000) {
		args := []string{"sh", "-c", script, "sh", strconv.Itoa(owner.Uid) + ":" + strconv.Itoa(owner.Gid), deep}
		for _, name := range batch {
			args = append(args, "./"+name)
		}
		var said strings.Builder
		switch exit, err := r.engine.Exec(ctx, r.name, runners.Exec{Args: args, Dir: reclaimMount, Streams: runners.Streams{Stderr: &said}}); {
		case err != nil:
			return err
		case exit == 126 || exit == 127:
			return errNoChown
		case exit != 0:
			return fmt.Errorf("exit status %d: %s", exit, strings.TrimSpace(said.String()))
		}
	}
	return nil
}
