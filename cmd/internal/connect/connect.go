// Package connect opens the runners that come with cuebox, for the engine.
package connect

import (
	"context"
	"log/slog"
	"strings"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/confine"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/podman"
	"github.com/cuebox/cuebox/runners/ssh"
	"github.com/cuebox/cuebox/runners/wsl2"
)

// Connector is an [engine.Connector] for the built-in runners.
type Connector struct {
	StateDir string
	Environ  []string
	// SSHUser and SSHKey, if set, override ssh's configuration.
	SSHUser, SSHKey string
	// Confiner is a command that calls [confine.Main]. Without it no host process can be confined.
	Confiner []string
	// Trace, if set, logs every call to a runner.
	Trace *slog.Logger
}

// Host opens the machine that a runner's processes run on.
func (c Connector) Host(ctx context.Context, target engine.Target) (runners.Host, error) {
	host, err := c.openHost(ctx, target)
	if err != nil || c.Trace == nil {
		return host, err
	}
	traced := tracedHost{host, tracer{c.Trace.With("runner", "host")}}
	if confiner, ok := host.(runners.Confiner); ok {
		return tracedConfiner{traced, confiner}, nil
	}
	return traced, nil
}

func (c Connector) openHost(ctx context.Context, target engine.Target) (runners.Host, error) {
	switch {
	case target.Runner == "wsl2":
		return wsl2.Open(ctx, wsl2.Options{Distro: target.Distro, User: target.User, StateDir: c.StateDir, Environ: c.Environ})
	case target.Host != "":
		return ssh.Open(ctx, ssh.Options{Host: target.Host, User: c.SSHUser, Key: c.SSHKey, StateDir: c.StateDir, Environ: c.Environ})
	}
	host, err := local.Open(c.StateDir, c.Environ)
	if err != nil {
		return nil, err
	}
	return confine.Wrap(host, c.Confiner), nil
}

// Containers opens a runner's container engine.
func (c Connector) Containers(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	containers, err := c.openEngine(ctx, host, target)
	if err != nil || c.Trace == nil {
		return containers, err
	}
	return tracedContainers{containers, tracer{c.Trace.With("runner", containers.Info().Name)}}, nil
}

func (c Connector) openEngine(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	if target.Runner == "wsl2" {
		return c.openEither(ctx, host, target)
	}
	if target.Runner == "docker" {
		return docker.Open(ctx, host, docker.Options{Environ: c.Environ, Endpoint: target.Endpoint})
	}
	return podman.Open(ctx, host, podman.Options{Environ: c.Environ, Endpoint: target.Endpoint, StateDir: c.StateDir, NoStart: target.Passive})
}

// openEither takes whichever engine a distro has.
func (c Connector) openEither(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	var reasons []string
	for _, target.Runner = range []string{"podman", "docker"} {
		containers, err := c.openEngine(ctx, host, target)
		if err == nil {
			return containers, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, &runners.UnavailableError{
		Reason: "no container engine answers in the distro: " + strings.Join(reasons, "; "),
		Fix:    "install Podman or Docker inside it",
	}
}
