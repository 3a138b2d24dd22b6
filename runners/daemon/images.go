package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// images is an engine's [runners.ImageStore]. It inspects an image once for all who ask.
type images struct {
	engine runners.Containers

	mu    sync.Mutex
	known map[string]runners.Image
}

func newImages(found place) *images {
	return &images{engine: found.engine, known: map[string]runners.Image{}}
}

func (m *images) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	request.Platform = cmp.Or(request.Platform, m.engine.Info().DefaultPlatform)
	if request.Policy != "always" {
		image, err := m.inspect(ctx, request.Ref)
		switch {
		case err == nil && (request.Policy == "never" || suits(image, request.Platform)):
			return image, nil
		case err != nil && !errors.Is(err, runners.ErrNotFound):
			return image, err
		case request.Policy == "never":
			message := fmt.Sprintf("the engine has no image %s, and pull_policy is never", request.Ref)
			return image, &runners.Failure{Message: message, Fix: "Build or load the image first.", Err: err}
		}
	}
	m.forget(request.Ref)
	err := m.engine.PullImage(ctx, request.Ref, request.Platform, request.Progress)
	if errors.Is(err, runners.ErrNotFound) {
		err = &runners.Failure{Message: "the registry has no image " + request.Ref, Said: err.Error(), Fix: "Check its name and tag.", Err: err}
	}
	if err != nil {
		return runners.Image{}, err
	}
	return m.inspect(ctx, request.Ref)
}

// suits reports whether an image is for platform, which may leave out the variant.
func suits(image runners.Image, platform string) bool {
	matches := func(have string) bool {
		return strings.HasPrefix(have+"/", platform+"/") || strings.HasPrefix(platform+"/", have+"/")
	}
	return platform == "" || matches(image.Platform) || slices.ContainsFunc(image.OtherPlatforms, matches)
}

func (m *images) inspect(ctx context.Context, ref string) (runners.Image, error) {
	m.mu.Lock()
	image, known := m.known[ref]
	m.mu.Unlock()
	if known {
		return image, nil
	}
	image, err := m.engine.InspectImage(ctx, ref)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.known[ref] = image
	}
	return image, err
}

func (m *images) forget(ref string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.known, ref)
}

func (m *images) Prune(ctx context.Context, cutoff time.Time, dryRun bool) (int, error) {
	return m.prune(ctx, math.MaxInt, cutoff, dryRun)
}

// prune removes the built images that are older than cutoff or not among the newest
// keep, and returns how many. One that a sandbox uses stays under that sandbox's tag.
func (m *images) prune(ctx context.Context, keep int, cutoff time.Time, dryRun bool) (int, error) {
	built, err := m.engine.List(ctx, runners.KindImage, "")
	built = slices.DeleteFunc(built, func(image runners.Resource) bool { return !strings.HasPrefix(image.Name, builtRepository+":") })
	slices.SortFunc(built, func(a, b runners.Resource) int { return b.Created.Compare(a.Created) })
	pruned := 0
	for i, image := range built {
		if i < keep && image.Created.After(cutoff) {
			continue
		}
		pruned++
		if !dryRun {
			err = errors.Join(err, m.engine.Remove(ctx, image))
		}
	}
	return pruned, err
}
