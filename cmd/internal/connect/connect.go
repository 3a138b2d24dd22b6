// Package connect opens the runners that come with cuebox, for the engine.
package connect

import (
	"context"
	"log/slog"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/podman"
)

// Connector is an [engine.Connector] for the built-in runners.
type Connector struct {
	StateDir string
	Environ  []string
	// Trace, if set, logs every call to a runner.
	Trace *slog.Logger
}

// Host opens the machine that a runner's processes run on.
func (c Connector) Host(_ context.Context, target engine.Target) (runners.Host, error) {
	if target.Runner == "wsl2" {
		return nil, &runners.UnavailableError{Reason: "WSL2 needs Windows"}
	}
	host, err := local.Open(c.StateDir, c.Environ)
	if err != nil || c.Trace == nil {
		return host, err
	}
	return tracedHost{host, tracer{c.Trace.With("runner", "host")}}, nil
}

// Containers opens a runner's container engine.
func (c Connector) Containers(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	containers, err := c.open(ctx, host, target)
	if err != nil || c.Trace == nil {
		return containers, err
	}
	return tracedContainers{containers, tracer{c.Trace.With("runner", containers.Info().Name)}}, nil
}

func (c Connector) open(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	if target.Runner == "docker" {
		return docker.Open(ctx, host, docker.Options{Environ: c.Environ, Endpoint: target.Endpoint})
	}
	return podman.Open(ctx, host, podman.Options{Environ: c.Environ, Endpoint: target.Endpoint, StateDir: c.StateDir, NoStart: target.Passive})
}
