package docker

import (
	"cmp"
	"context"
	"io"

	"github.com/distribution/reference"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) InspectImage(ctx context.Context, ref string) (runners.Image, error) {
	var options []client.ImageInspectOption
	if e.builder.Containerd && e.speaks("1.48") {
		options = append(options, client.ImageInspectWithManifests(true))
	}
	found, err := e.api.ImageInspect(ctx, ref, options...)
	if err != nil {
		return runners.Image{}, failed(err, "inspect image", ref)
	}
	var pulled []ocispec.Descriptor
	var variants []string
	for _, manifest := range found.Manifests {
		// Available will not do: a pull skips layers that are unpacked already, and the image runs without them.
		if manifest.Size.Content > manifest.Descriptor.Size && manifest.ImageData != nil {
			pulled, variants = append(pulled, manifest.Descriptor), append(variants, engineapi.PlatformName(manifest.ImageData.Platform))
		}
	}
	var config dockerspec.DockerOCIImage
	config.Platform = ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant}
	config.Config = *cmp.Or(found.Config, &config.Config)
	if found.Os == "" && len(pulled) > 0 && e.buildKit {
		if config, err = e.builder.StoredConfig(ctx, pulled[0]); err != nil {
			return runners.Image{}, failed(err, "read the configuration of image", ref)
		}
	}
	image := engineapi.Describe(found.ID, e.pulled.First(ref, found.RepoDigests), config.Platform, config.Config)
	for _, variant := range variants {
		if variant != "" && variant != image.Platform {
			image.OtherPlatforms = append(image.OtherPlatforms, variant)
		}
	}
	return image, nil
}

func (e *engine) PullImage(ctx context.Context, ref, platform string, progress func(runners.Progress)) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return failed(err, "pull", ref)
	}
	login, loginProblem := e.logins.Lookup(ctx, named.Name())
	options := client.ImagePullOptions{RegistryAuth: credentials.Header(login), Platforms: platforms(cmp.Or(platform, e.defaults.Platform))}
	digest, err := engineapi.Pull(ctx, progress, func() (io.ReadCloser, error) { return e.api.ImagePull(ctx, ref, options) })
	e.pulled.Note(ref, digest)
	return engineapi.PullFailed(cmp.Or(ctx.Err(), classify(err)), ref, loginProblem)
}

// platformFor returns the default platform only if the image is there for it: a create never pulls.
func (e *engine) platformFor(ctx context.Context, c runners.Container) string {
	if c.Platform != "" || e.defaults.Platform == "" {
		return c.Platform
	}
	image, _ := e.InspectImage(ctx, c.Image) // The create reports an image that is missing.
	if len(image.OtherPlatforms) == 0 {
		return ""
	}
	wanted := engineapi.Platform(e.defaults.Platform)
	for _, other := range append(image.OtherPlatforms, image.Platform) {
		if has := engineapi.Platform(other); has.Architecture == wanted.Architecture && cmp.Or(wanted.Variant, has.Variant) == has.Variant {
			return other
		}
	}
	return ""
}

func platforms(platform string) []ocispec.Platform {
	if platform == "" {
		return nil
	}
	return []ocispec.Platform{engineapi.Platform(platform)}
}

func (e *engine) TagImage(ctx context.Context, ref, tag string) error {
	_, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: ref, Target: tag})
	return failed(err, "tag", ref)
}

func (e *engine) SaveImage(ctx context.Context, ref string, archive io.Writer) error {
	saved, err := e.api.ImageSave(ctx, []string{ref})
	if err == nil {
		defer saved.Close()
		err = engineapi.CopyArchive(archive, saved)
	}
	return failed(err, "save", ref)
}

func (e *engine) LoadImage(ctx context.Context, archive io.Reader) error {
	answer, err := e.api.ImageLoad(ctx, io.NopCloser(archive))
	if err == nil {
		defer answer.Close()
		err = engineapi.ReadLoad(answer)
	}
	return failed(err, "load", "an image")
}
