package daemon

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

const volumeMount = "/cuebox-volume"

// volumes is a sandbox's [runners.VolumeStore].
type volumes struct{ sandbox *sandbox }

func (v volumes) Frozen(ctx context.Context, do func() error) (err error) {
	containers, err := v.sandbox.sweeper().owned(ctx, runners.KindContainer)
	if err != nil {
		return err
	}
	// A container that is paused halfway must still be resumed.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), 24*time.Hour)
	defer cancel()
	for _, container := range containers {
		name := container.Name
		_ = v.sandbox.engine.SetPaused(ctx, name, false) // a killed program may have left it paused
		if state, inspectErr := v.sandbox.engine.Inspect(ctx, name); inspectErr != nil {
			return inspectErr
		} else if !state.Running {
			continue
		}
		if v.sandbox.engine.SetPaused(steady, name, true) == nil {
			defer func() { err = errors.Join(err, v.sandbox.engine.SetPaused(steady, name, false)) }()
			continue
		}
		// A rootless engine on cgroup v1 cannot pause.
		if err := v.sandbox.engine.Stop(steady, name, 10*time.Second); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, v.sandbox.engine.Start(steady, name)) }()
	}
	return do()
}

func (v volumes) Save(ctx context.Context, volume string, images []string, archive io.Writer) error {
	if v.sandbox.engine.Info().Name != "podman" {
		return v.withVolume(ctx, volume, images[0], func(container string) error { return v.sandbox.engine.CopyFrom(ctx, container, volumeMount, archive) })
	}
	// Podman's copies lose the files' owners, and any folder named dev, proc or sys.
	for _, image := range images {
		err := v.withVolume(ctx, volume, image, func(container string) error { return v.tarVolume(ctx, container, archive) })
		if !errors.Is(err, errNoTar) && !errors.Is(err, runners.ErrNotFound) {
			return err
		}
	}
	return &runners.Failure{
		Message: "on Podman a volume is saved with tar, which none of the sandbox's images has",
		Fix:     "Add a service whose image has it, such as busybox.",
	}
}

var errNoTar = errors.New("the image has no tar")

func (v volumes) tarVolume(ctx context.Context, container string, archive io.Writer) error {
	if err := v.sandbox.engine.Start(ctx, container); lacksProgram(err) {
		return errNoTar
	} else if err != nil {
		return err
	}
	var complaints strings.Builder
	exit, err := v.sandbox.engine.Exec(ctx, container, runners.Exec{
		Args:    []string{"tar", "--numeric-owner", "-C", "/", "-cf", "-", path.Base(volumeMount)},
		Streams: runners.Streams{Stdout: archive, Stderr: &complaints},
	})
	switch {
	case err != nil || exit == 0:
		return err
	case exit == 126 || exit == 127:
		return errNoTar
	}
	return fmt.Errorf("tar exited with status %d: %s", exit, strings.TrimSpace(complaints.String()))
}

func (v volumes) Fill(ctx context.Context, volume, image string, archive io.Reader) error {
	return v.withVolume(ctx, volume, image, func(container string) error {
		if v.sandbox.engine.Info().Name == "podman" {
			// It gives a volume to the user of the first container that starts with it. Let that be now, if the image can idle.
			_ = v.sandbox.engine.Start(ctx, container)
		}
		saved := tar.NewReader(archive)
		root, err := saved.Next()
		if err != nil {
			return err
		}
		// Podman finds the volume only under its own path, and Docker sets its owner only from above.
		err = unpack(ctx, v.sandbox.engine, container, volumeMount, func(out *tar.Writer) error { return copyBelow(out, saved, *root) })
		if err != nil {
			return err
		}
		return unpack(ctx, v.sandbox.engine, container, "/", func(out *tar.Writer) error { return out.WriteHeader(root) })
	})
}

// copyBelow copies root and the entries after it, with root's name taken off theirs.
func copyBelow(out *tar.Writer, in *tar.Reader, root tar.Header) error {
	below := func(name string) string { return "." + strings.TrimPrefix(path.Clean("/"+name), volumeMount) }
	for header := &root; ; {
		if header.Name = below(header.Name); header.Typeflag == tar.TypeLink {
			header.Linkname = below(header.Linkname)
		}
		header.Format = tar.FormatPAX
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(out, in, header.Size); err != nil {
			return err
		}
		var err error
		if header, err = in.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// withVolume calls use with a container that mounts the volume, and only idles if it is started.
func (v volumes) withVolume(ctx context.Context, volume, image string, use func(container string) error) error {
	name := volume + "_copy"
	err := v.sandbox.createHelper(ctx, runners.Container{
		Name: name, Image: image, Entrypoint: []string{"sleep", "86400"}, User: "0",
		Mounts: []runners.Mount{{Type: runners.MountVolume, Source: volume, Target: volumeMount, NoCopy: true}},
	})
	if err != nil {
		return err
	}
	return errors.Join(use(name), v.sandbox.Remove(context.WithoutCancel(ctx), runners.KindContainer, name))
}
