package engine_test

import (
	"context"
	"os"

	"github.com/cuebox/cuebox/engine"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/local"
)

// thisMachine is a connector for the local host and its Docker.
type thisMachine struct{ stateDir string }

func (m thisMachine) Host(context.Context, engine.Target) (runners.Host, error) {
	return local.Open(m.stateDir, os.Environ())
}

func (thisMachine) Containers(ctx context.Context, host runners.Host, target engine.Target) (runners.Containers, error) {
	if target.Runner != "docker" {
		return nil, &runners.UnavailableError{Reason: "this program knows only Docker"}
	}
	return docker.Open(ctx, host, docker.Options{Environ: os.Environ(), Endpoint: target.Endpoint})
}
