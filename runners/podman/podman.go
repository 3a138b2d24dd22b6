// Package podman implements [runners.Containers] on Podman's libpod API, from 4.3 on.
//
// It makes Podman behave like Docker:
//   - A short name is Docker Hub's, in FROM too. An image from podman build -t NAME is found as well.
//   - A container gets none of Podman's proxy variables, and no container or TERM that its image does not set.
//   - Root has Docker's default capabilities, and any user may listen on a port below 1024.
//   - A tmpfs starts empty and noexec, and a read-only root gets no writable /tmp or /run.
//   - Each network has DNS and a bridge with a name of its own, and host-gateway works before 4.7 too.
//   - Health checks get no systemd timers, and logs go to a file whatever the default driver.
package podman

import (
	"context"
	"fmt"
	"io"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/credentials"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

// Options says which Podman to open.
type Options struct {
	// Environ is the caller's environment, as NAME=value.
	Environ []string
	// Endpoint, from [runners.EngineInfo], opens that engine and no other.
	Endpoint string
	// StateDir is the local folder for what is remembered of an engine, and for a service that Open starts.
	StateDir string
	// NoStart keeps Open from starting the service, and from writing anything.
	NoStart bool
	// IfRunning only keeps it from starting the service.
	IfRunning bool
}

type engine struct {
	api      *api
	link     *endpoint.Link
	host     runners.Host
	info     runners.EngineInfo
	gate     engineapi.Gate
	logins   credentials.Store
	defaults engineapi.Defaults
	pulled   engineapi.Pulled
	// lease, if any, keeps the service from exiting.
	lease io.Closer
}

// Open finds Podman as its own client does, and starts its service where it is installed and
// none answers. It fails with a [*runners.UnavailableError], or with ctx's error.
func Open(ctx context.Context, host runners.Host, opts Options) (runners.Containers, error) {
	dialer := endpoint.Dialer{Host: host, Env: opts.Environ, Program: "podman"}
	own := newService(dialer, opts.StateDir)
	link, err := find(ctx, dialer, own, opts)
	if err != nil {
		return nil, err
	}
	e := &engine{api: newAPI(link), link: link, host: host, gate: engineapi.NewGate(), logins: credentials.ForPodman(opts.Environ)}
	e.defaults = engineapi.ReadDefaults(dialer, link.Address)
	if link.Address == own.address() {
		e.lease, err = lease(ctx, link)
	}
	if err == nil {
		err = e.introduce(ctx, opts)
	}
	if err != nil {
		e.Close()
		return nil, advice(host.Info()).Explain(err, "")
	}
	return e, nil
}

func (e *engine) introduce(ctx context.Context, opts Options) error {
	address, version := e.link.Address, e.link.PodmanVersion
	if version == "" {
		return endpoint.Unavailable("use the docker runner, with DOCKER_HOST="+address.URL(), "the engine at %s is not Podman", address.URL())
	}
	if !e.since(4, 0) {
		return endpoint.Unavailable("upgrade to Podman 4.3 or later", "Podman %s at %s is too old", version, address.URL())
	}
	traits, err := traitFinder{e.host, e.link, e.api}.find(ctx, opts)
	e.info = runners.EngineInfo{
		Name:        "podman",
		Version:     version,
		Endpoint:    address.String(),
		Env:         clientEnv(address),
		PublishHost: address.PublishHost(),
		Distant:     address.Distant(),
		Rootless:    traits.Rootless,
		SELinux:     traits.SELinux,
		Subpaths:    e.since(4, 5),
		Enforces:    traits.Enforces,

		DefaultPlatform: e.defaults.Platform,
		FoundBy:         e.link.FoundBy(),
		Explicit:        e.link.Origin.Variable,
		OwnService:      e.lease != nil,
		NoBuildSSH:      true,
		NoGatewayPorts:  true,
		NoIPv6Proxy:     !traits.Rootless,
	}
	if e.behindGVProxy() {
		e.info.NoGatewayPorts, e.info.NoIPv6Proxy = false, false // The proxy is on the host, and reaches its loopback.
	}
	if e.info.OwnService {
		e.info.FoundBy = "it is installed, and cuebox started its service"
	}
	return err
}

func (e *engine) Info() runners.EngineInfo { return e.info }

func (e *engine) Close() error {
	e.link.Transport.CloseIdleConnections()
	if e.lease != nil {
		e.lease.Close()
	}
	return nil
}

// since reports whether the engine is the given release or a later one.
func (e *engine) since(major, minor int) bool {
	var gotMajor, gotMinor int
	_, _ = fmt.Sscanf(e.link.PodmanVersion, "%d.%d", &gotMajor, &gotMinor) // What cannot be read is too old.
	return gotMajor > major || gotMajor == major && gotMinor >= minor
}
