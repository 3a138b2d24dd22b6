package stack

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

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

// SaveVolume writes a volume's contents as a tar stream. image is any that the engine has.
func (s *Stack) SaveVolume(ctx context.Context, volume, image string, archive io.Writer) error {
	return s.withVolume(ctx, volume, image, func(container string) error { return s.Engine.CopyFrom(ctx, container, volumeMount, archive) })
}

// FillVolume unpacks what [Stack.SaveVolume] wrote into an empty volume.
func (s *Stack) FillVolume(ctx context.Context, volume, image string, archive io.Reader) error {
	return s.withVolume(ctx, volume, image, func(container string) error {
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

// withVolume calls use with a container that mounts the volume and never starts.
func (s *Stack) withVolume(ctx context.Context, volume, image string, use func(container string) error) error {
	name := volume + "_copy"
	// An earlier one may have been left by a killed program.
	if err := s.Engine.Remove(ctx, runners.Resource{Kind: runners.KindContainer, ID: name, Name: name}); err != nil {
		return err
	}
	err := s.Create(ctx, plan.Create{Container: runners.Container{
		Name: name, Image: image, Command: []string{"never-started"},
		Labels:     map[string]string{plan.Label: s.Sandbox},
		Mounts:     []runners.Mount{{Type: runners.MountVolume, Source: volume, Target: volumeMount, NoCopy: true}},
		Networking: runners.Networking{Mode: "none"},
	}})
	if err != nil {
		return err
	}
	return errors.Join(use(name), s.Discard(context.WithoutCancel(ctx), name))
}
