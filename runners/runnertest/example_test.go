package runnertest_test

import (
	"context"
	"maps"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/local"
	"github.com/cuebox/cuebox/runners/runnertest"
)

// billed is an engine of a program's own: one that labels every container with the team that pays for it.
// The program brings it to cuebox by returning it from the Containers method of its engine.Connector.
type billed struct {
	runners.Containers
	team string
}

func (b billed) CreateContainer(ctx context.Context, container runners.Container) (string, error) {
	labels := map[string]string{"example.team": b.team}
	maps.Copy(labels, container.Labels)
	container.Labels = labels
	return b.Containers.CreateContainer(ctx, container)
}

// The suite that the built-in engines pass proves it.
func TestAnEngineOfOnesOwnConforms(t *testing.T) {
	host, err := local.Open(t.TempDir(), nil)
	assert.NilError(t, err)
	engine, err := docker.Open(t.Context(), host, docker.Options{Endpoint: "unix://" + enginetest.Socket(t, "docker")})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, engine.Close()) })
	runnertest.Containers(t, billed{engine, "payments"}, testbed.Busybox)
}
