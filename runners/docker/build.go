package docker

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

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
	trace := newTrace(log)
	defer trace.flush()
	return engineapi.ReadBuild(answer.Body, log, trace.print)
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
