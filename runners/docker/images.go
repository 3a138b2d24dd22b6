package docker

import (
	"cmp"
	"context"

	"github.com/distribution/reference"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) InspectImage(ctx context.Context, ref string) (runners.Image, error) {
	found, err := e.api.ImageInspect(ctx, ref)
	if err != nil {
		return runners.Image{}, failed(err, "inspect image", ref)
	}
	platform := ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant}
	return engineapi.Describe(found.ID, found.RepoDigests, platform, *cmp.Or(found.Config, &dockerspec.DockerOCIImageConfig{})), nil
}

func (e *engine) PullImage(ctx context.Context, ref, platform string, progress func(runners.Progress)) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return failed(err, "pull", ref)
	}
	login, loginProblem := e.logins.Lookup(ctx, named.Name())
	answer, err := e.api.ImagePull(ctx, ref, client.ImagePullOptions{RegistryAuth: credentials.Header(login), Platforms: platforms(platform)})
	if err == nil {
		defer answer.Close()
		err = engineapi.ReadPull(answer, progress)
	}
	return engineapi.PullFailed(cmp.Or(ctx.Err(), classify(err)), ref, loginProblem)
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
