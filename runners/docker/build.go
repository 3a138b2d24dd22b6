package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/client"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) BuildImage(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	b = e.defaults.Build(b)
	b.ExtraHosts = e.resolveHostGateway(ctx, b.ExtraHosts)
	buildWith := e.buildClassically
	if e.buildKit {
		buildWith = e.builder.Build
	}
	id, err := buildWith(ctx, b, buildContext, engineapi.OrDiscard(log))
	return id, failed(cmp.Or(ctx.Err(), engineapi.BuildFailed(err)), "build", b.Tag)
}

// dialBuildKit turns to plain HTTP/2 on a daemon that has dropped /grpc, which API 1.53 deprecates.
func (e *engine) dialBuildKit(ctx context.Context, _ string) (net.Conn, error) {
	conn, err := e.api.DialHijack(ctx, "http://"+client.DummyHost+"/grpc", "h2c", nil)
	if engineapi.Says(err, "received 404") {
		return e.link.DialHTTP2(ctx)
	}
	return conn, err
}

func (e *engine) buildClassically(ctx context.Context, b runners.Build, buildContext io.Reader, log io.Writer) (string, error) {
	if len(b.Secrets)+len(b.SSH) > 0 {
		return "", errors.New("secrets and ssh need BuildKit, which this Docker has switched off")
	}
	if len(b.CacheTo) > 0 {
		fmt.Fprintln(log, "WARNING: no cache is exported: that needs BuildKit")
	}
	caches, err := engineapi.ParseCaches(b.CacheFrom)
	if err != nil {
		return "", err
	}
	args := map[string]*string{}
	for name, value := range b.Args {
		args[name] = &value
	}
	if buildContext != nil {
		buildContext = io.NopCloser(buildContext) // It is the caller's to close.
	}
	answer, err := e.api.ImageBuild(ctx, buildContext, client.ImageBuildOptions{
		Version:       build.BuilderV1,
		AuthConfigs:   e.logins.All(ctx),
		Tags:          []string{b.Tag},
		RemoteContext: b.Remote,
		Dockerfile:    b.Dockerfile,
		Target:        b.Target,
		Platforms:     platforms(b.Platform),
		BuildArgs:     args,
		Labels:        b.Labels,
		CacheFrom:     engineapi.RegistryCaches(caches, log),
		ExtraHosts:    b.ExtraHosts,
		NetworkMode:   b.Network,
		ShmSize:       b.ShmSize,
		Ulimits:       ulimits(b.Ulimits),
		NoCache:       b.NoCache,
		PullParent:    b.Pull,
		Remove:        true,
		ForceRemove:   true,
	})
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	return engineapi.ReadBuild(answer.Body, log)
}
