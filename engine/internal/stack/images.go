package stack

import (
	"context"
	"errors"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Pull makes sure that the engine has an image, as the policy says.
func (s *Stack) Pull(ctx context.Context, pull plan.Pull, progress func(runners.Progress)) error {
	_, err := s.Provide(ctx, pull, progress)
	return err
}

// Provide is [Stack.Pull], and returns the image.
func (s *Stack) Provide(ctx context.Context, pull plan.Pull, progress func(runners.Progress)) (runners.Image, error) {
	if pull.Policy != "always" {
		switch image, err := s.image(ctx, pull.Image); {
		case err == nil && (pull.Policy == "never" || suits(image, pull.Platform)):
			return image, nil
		case err != nil && !errors.Is(err, runners.ErrNotFound):
			return image, err
		case pull.Policy == "never":
			return image, fault.Newf("the engine has no image %s, and pull_policy is never", pull.Image).Fixf("Build or load the image first.")
		}
	}
	s.forgetImage(pull.Image)
	if err := s.Engine.PullImage(ctx, pull.Image, pull.Platform, progress); errors.Is(err, runners.ErrNotFound) {
		return runners.Image{}, fault.Newf("the registry has no image %s", pull.Image).With("the engine said", err.Error()).Fixf("Check its name and tag.")
	} else if err != nil {
		return runners.Image{}, err
	}
	return s.image(ctx, pull.Image)
}

// suits reports whether an image is for platform, which may leave out the variant.
func suits(image runners.Image, platform string) bool {
	have, want := image.Platform+"/", platform+"/"
	return platform == "" || strings.HasPrefix(have, want) || strings.HasPrefix(want, have)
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
