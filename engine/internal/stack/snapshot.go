package stack

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

const volumeMount = "/cuebox-volume"

// Frozen calls do while none of the sandbox's containers runs, so that what they
// have stored is as after a power cut at one instant, which databases survive.
func (s *Stack) Frozen(ctx context.Context, do func() error) (err error) {
	if s.Engine == nil {
		return do()
	}
	containers, err := s.Owned(ctx, runners.KindContainer)
	if err != nil {
		return err
	}
	// A container that is paused halfway must still be resumed.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), 24*time.Hour)
	defer cancel()
	for _, container := range containers {
		name := container.Name
		_ = s.Engine.SetPaused(ctx, name, false) // a killed program may have left it paused
		if state, inspectErr := s.Engine.Inspect(ctx, name); inspectErr != nil {
			return inspectErr
		} else if !state.Running {
			continue
		}
		if s.Engine.SetPaused(steady, name, true) == nil {
			defer func() { err = errors.Join(err, s.Engine.SetPaused(steady, name, false)) }()
			continue
		}
		// A rootless engine on cgroup v1 cannot pause.
		if err := s.Engine.Stop(steady, name, 10*time.Second); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Engine.Start(steady, name)) }()
	}
	return do()
}

// SaveVolume writes a volume's contents as a tar stream. images holds some that the engine has.
func (s *Stack) SaveVolume(ctx context.Context, volume string, images []string, archive io.Writer) error {
	if s.Engine.Info().Name != "podman" {
		return s.withVolume(ctx, volume, images[0], func(container string) error { return s.Engine.CopyFrom(ctx, container, volumeMount, archive) })
	}
	// Podman's copies lose the files' owners, and any folder named dev, proc or sys.
	for _, image := range images {
		err := s.withVolume(ctx, volume, image, func(container string) error { return s.tarVolume(ctx, container, archive) })
		if !errors.Is(err, errNoTar) && !errors.Is(err, runners.ErrNotFound) {
			return err
		}
	}
	return fault.Newf("on Podman a volume is saved with tar, which none of the sandbox's images has").Fixf("Add a service whose image has it, such as busybox.")
}

var errNoTar = errors.New("the image has no tar")

func (s *Stack) tarVolume(ctx context.Context, container string, archive io.Writer) error {
	if err := s.Engine.Start(ctx, container); err != nil && lacksProgram(err) {
		return errNoTar
	} else if err != nil {
		return err
	}
	var complaints fault.Tail
	exit, err := s.Engine.Exec(ctx, container, runners.Exec{
		Args:    []string{"tar", "--numeric-owner", "-C", "/", "-cf", "-", path.Base(volumeMount)},
		Streams: runners.Streams{Stdout: archive, Stderr: &complaints},
	})
	switch {
	case err != nil || exit == 0:
		return err
	case exit == 126 || exit == 127:
		return errNoTar
	}
	return fmt.Errorf("tar exited with status %d: %s", exit, &complaints)
}

// FillVolume unpacks what [Stack.SaveVolume] wrote into an empty volume.
func (s *Stack) FillVolume(ctx context.Context, volume, image string, archive io.Reader) error {
	return s.withVolume(ctx, volume, image, func(container string) error {
		if s.Engine.Info().Name == "podman" {
			// It gives a volume to the user of the first container that starts with it. Let that be now, if the image can idle.
			_ = s.Engine.Start(ctx, container)
		}
		saved := tar.NewReader(archive)
		root, err := saved.Next()
		if err != nil {
			return err
		}
		// Podman finds the volume only under its own path, and Docker sets its owner only from above.
		err = s.unpack(ctx, container, volumeMount, func(out *tar.Writer) error { return copyBelow(out, saved, *root) })
		if err != nil {
			return err
		}
		return s.unpack(ctx, container, "/", func(out *tar.Writer) error { return out.WriteHeader(root) })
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
func (s *Stack) withVolume(ctx context.Context, volume, image string, use func(container string) error) error {
	name := volume + "_copy"
	// An earlier one may have been left by a killed program.
	if err := s.Engine.Remove(ctx, runners.Resource{Kind: runners.KindContainer, ID: name, Name: name}); err != nil {
		return err
	}
	err := s.Create(ctx, plan.Create{Container: runners.Container{
		Name: name, Image: image, Entrypoint: []string{"sleep", "86400"}, User: "0",
		Labels:     map[string]string{plan.Label: s.Sandbox},
		Mounts:     []runners.Mount{{Type: runners.MountVolume, Source: volume, Target: volumeMount, NoCopy: true}},
		Networking: runners.Networking{Mode: "none"},
	}})
	if err != nil {
		return err
	}
	return errors.Join(use(name), s.Discard(context.WithoutCancel(ctx), name))
}
