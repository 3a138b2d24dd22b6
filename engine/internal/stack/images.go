package stack

import (
	"context"
	"errors"
	"io"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Pull makes sure that the engine has an image, as the policy says.
func (s *Stack) Pull(ctx context.Context, pull plan.Pull, progress func(runners.Progress)) error {
	if pull.Policy != "always" {
		switch image, err := s.image(ctx, pull.Image); {
		case err == nil && (pull.Policy == "never" || suits(image, pull.Platform)):
			return nil
		case err != nil && !errors.Is(err, runners.ErrNotFound):
			return err
		case pull.Policy == "never":
			return fault.Newf("the engine has no image %s, and pull_policy is never", pull.Image).Fixf("Build or load the image first.")
		}
	}
	s.forgetImage(pull.Image)
	if err := s.Engine.PullImage(ctx, pull.Image, pull.Platform, progress); err != nil {
		return err
	}
	_, err := s.image(ctx, pull.Image)
	return err
}

// suits reports whether an image is for platform, which may leave out the variant.
func suits(image runners.Image, platform string) bool {
	shorter := min(len(image.Platform), len(platform))
	return image.Platform[:shorter] == platform[:shorter]
}

// Build builds an image from files, which is nil for a remote context.
func (s *Stack) Build(ctx context.Context, build runners.Build, files *dockerfile.Context, log io.Writer) error {
	s.forgetImage(build.Tag)
	if files == nil {
		_, err := s.Engine.BuildImage(ctx, build, nil, log)
		return err
	}
	build.Dockerfile = files.Name
	archive, packer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := files.Pack(packer)
		packer.CloseWithError(err)
		packed <- err
	}()
	_, err := s.Engine.BuildImage(ctx, build, archive, log)
	archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

// image inspects an image once for all who ask.
func (s *Stack) image(ctx context.Context, ref string) (runners.Image, error) {
	s.mu.Lock()
	image, known := s.images[ref]
	s.mu.Unlock()
	if known {
		return image, nil
	}
	image, err := s.Engine.InspectImage(ctx, ref)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.images[ref] = image
	}
	return image, err
}

func (s *Stack) forgetImage(ref string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.images, ref)
}
