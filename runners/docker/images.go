package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/distribution/reference"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/build"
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

func (e *engine) BuildImage(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	builder := e.buildClassically
	if e.buildKit {
		builder = e.buildWithBuildKit
	}
	id, err := builder(ctx, b, buildContext, engineapi.OrDiscard(log))
	return id, failed(cmp.Or(ctx.Err(), err), "build", b.Tag)
}

func (e *engine) buildClassically(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	if len(b.Secrets) > 0 {
		return "", errors.New("secrets need BuildKit, which this Docker has switched off")
	}
	options := buildOptions(b)
	options.Version, options.AuthConfigs = build.BuilderV1, e.logins.All(ctx)
	return e.build(ctx, options, buildContext, log)
}

func (e *engine) buildWithBuildKit(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (_ string, err error) {
	options, offered := buildOptions(b), offer{logins: e.logins}
	if offered.secrets, err = engineapi.ReadSecrets(b.Secrets); err != nil {
		return "", err
	}
	if len(b.Hidden) > 0 {
		if offered.files, err = serveContext(b, buildContext); err != nil {
			return "", err
		}
		defer offered.files.close()
		options.RemoteContext, options.Dockerfile, buildContext = "client-session", servedDockerfile, nil
	}
	session, err := openSession(ctx, e.api, offered)
	if err != nil {
		return "", err
	}
	defer session.close()
	options.Version, options.SessionID = build.BuilderBuildKit, session.id
	return e.build(ctx, options, buildContext, log)
}

func (e *engine) build(ctx context.Context, options client.ImageBuildOptions, buildContext io.Reader, log io.Writer) (string, error) {
	if buildContext != nil {
		buildContext = io.NopCloser(buildContext) // It is the caller's to close.
	}
	answer, err := e.api.ImageBuild(ctx, buildContext, options)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	return readBuild(answer.Body, log)
}

func readBuild(answer io.Reader, log io.Writer) (id string, err error) {
	trace := newTrace(log)
	defer trace.flush()
	err = engineapi.ReadMessages(answer, func(message engineapi.Message) {
		if message.ID == "moby.buildkit.trace" {
			trace.print(message.Aux)
			return
		}
		id = cmp.Or(message.BuiltImage(), id)
		fmt.Fprint(log, message.Stream)
	})
	switch {
	case err != nil:
		return "", err
	case id == "":
		return "", errors.New("the build ended without an image")
	}
	return id, nil
}

func buildOptions(b runners.Build) client.ImageBuildOptions {
	args := map[string]*string{}
	for name, value := range b.Args {
		args[name] = &value
	}
	return client.ImageBuildOptions{
		Tags:          []string{b.Tag},
		RemoteContext: b.Remote,
		Dockerfile:    b.Dockerfile,
		Target:        b.Target,
		Platforms:     platforms(b.Platform),
		BuildArgs:     args,
		Labels:        b.Labels,
		CacheFrom:     b.CacheFrom,
		ExtraHosts:    b.ExtraHosts,
		NetworkMode:   b.Network,
		ShmSize:       b.ShmSize,
		Ulimits:       ulimits(b.Ulimits),
		NoCache:       b.NoCache,
		PullParent:    b.Pull,
		Remove:        true,
		ForceRemove:   true,
	}
}

func platforms(platform string) []ocispec.Platform {
	if platform == "" {
		return nil
	}
	return []ocispec.Platform{engineapi.Platform(platform)}
}
