// Package docker implements [runners.Containers] on Docker's Engine API, from 20.10 on.
package docker

import (
	"context"
	"net/http"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/buildkit"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// Options says which Docker to open.
type Options struct {
	// Environ is the caller's environment, as NAME=value.
	Environ []string
	// Endpoint, from [runners.EngineInfo], opens that engine and no other.
	Endpoint string
}

type engine struct {
	api      *client.Client
	link     *endpoint.Link
	host     runners.Host
	info     runners.EngineInfo
	machine  struct{ name, system string }
	gate     engineapi.Gate
	logins   credentials.Store
	defaults engineapi.Defaults
	pulled   engineapi.Pulled
	// builder works only if buildKit is set.
	builder  buildkit.Builder
	buildKit bool
}

// Open finds Docker as its own client does. It fails with a [*runners.UnavailableError], or with ctx's error.
func Open(ctx context.Context, host runners.Host, opts Options) (runners.Containers, error) {
	dialer := endpoint.Dialer{Host: host, Env: opts.Environ, Program: "docker"}
	link, err := find(ctx, dialer, opts.Endpoint)
	if err != nil {
		return nil, err
	}
	defer link.Transport.CloseIdleConnections() // The client works with a copy.
	if link.PodmanVersion != "" {
		return nil, endpoint.Unavailable("use the podman runner, with CONTAINER_HOST="+link.Address.URL(),
			"the engine at %s is Podman %s, not Docker", link.Address.URL(), link.PodmanVersion)
	}
	api, err := newClient(link.Transport)
	if err != nil {
		return nil, err
	}
	e := &engine{
		api: api, link: link, host: host, gate: engineapi.NewGate(),
		logins: credentials.ForDocker(opts.Environ), defaults: engineapi.ReadDefaults(dialer, link.Address),
	}
	e.builder = buildkit.Builder{Dial: e.dialBuildKit, Env: opts.Environ, Logins: e.logins}
	if err := e.introduce(ctx, link.Address); err != nil {
		api.Close()
		return nil, err
	}
	return e, nil
}

// newClient names a host only for form's sake: the transport decides where connections go.
func newClient(transport http.RoundTripper, opts ...client.Opt) (*client.Client, error) {
	return client.New(append(opts,
		client.WithHost("tcp://"+client.DummyHost),
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
	)...)
}

func (e *engine) introduce(ctx context.Context, address endpoint.Address) error {
	var ping client.PingResult
	var about client.SystemInfoResult
	err := endpoint.Bounded(ctx, address, func(ctx context.Context) (err error) {
		if ping, err = e.api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err == nil {
			about, err = e.api.Info(ctx, client.InfoOptions{})
		}
		return err
	})
	if err != nil {
		return advice().Explain(err, "")
	}
	if about.Info.OSType == "windows" {
		return endpoint.Unavailable("switch Docker to Linux containers", "Docker at %s runs Windows containers", address.URL())
	}
	// Before 23 a daemon has BuildKit without recommending it; it names the classic builder if it is switched off.
	e.buildKit = ping.BuilderVersion != build.BuilderV1
	e.builder.Containerd = slices.Contains(about.Info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
	e.machine.name, e.machine.system = about.Info.Name, about.Info.OperatingSystem
	e.info = describe(e.link, about.Info)
	e.info.Subpaths, e.info.DefaultPlatform, e.info.NoBuildSSH = e.speaks("1.45"), e.defaults.Platform, !e.buildKit
	return nil
}

func describe(link *endpoint.Link, about system.Info) runners.EngineInfo {
	address := link.Address
	has := func(feature string) bool {
		return slices.ContainsFunc(about.SecurityOptions, func(option string) bool { return strings.HasPrefix(option, "name="+feature) })
	}
	info := runners.EngineInfo{
		Name:        "docker",
		Version:     about.ServerVersion,
		Endpoint:    address.String(),
		Env:         clientEnv(address),
		PublishHost: address.PublishHost(),
		Distant:     address.Distant(),
		Rootless:    has("rootless"),
		SELinux:     has("selinux"),
		UserNSRemap: has("userns"),
		FoundBy:     link.FoundBy(),
		Explicit:    link.Origin.Variable,
	}
	info.NoGatewayPorts = info.Rootless
	if about.CgroupDriver != "none" {
		info.Enforces = runners.Enforcement{Memory: about.MemoryLimit, CPUs: about.CPUCfsQuota, Pids: about.PidsLimit}
	}
	return info
}

func (e *engine) Info() runners.EngineInfo { return e.info }

func (e *engine) Close() error {
	e.link.Transport.CloseIdleConnections()
	return e.api.Close()
}

// speaks reports whether the API in use is the given version or a later one.
func (e *engine) speaks(version string) bool {
	return versions.GreaterThanOrEqualTo(e.api.ClientVersion(), version)
}

// classify gives an error of the client the kind that callers branch on.
func classify(err error) error {
	if cerrdefs.IsNotFound(err) {
		return engineapi.Fail(runners.ErrNotFound, "%v", err)
	}
	return err
}

func failed(err error, action, subject string) error {
	return engineapi.During(classify(err), action, subject)
}
