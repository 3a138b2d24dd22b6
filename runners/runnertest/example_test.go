package runnertest_test

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/local"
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

// A wrapper needs a test of what it adds. To test a whole engine, pass it to runnertest.Containers.
func TestAWrapperLabelsContainers(t *testing.T) {
	host, err := local.Open(t.TempDir(), nil)
	assert.NilError(t, err)
	engine, err := docker.Open(t.Context(), host, docker.Options{Endpoint: "unix://" + enginetest.Socket(t, "docker")})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, engine.Close()) })

	team := "team-" + strings.ToLower(rand.Text())
	_, err = billed{engine, team}.CreateContainer(t.Context(), runners.Container{Name: team, Image: testbed.Busybox})
	assert.NilError(t, err)
	t.Cleanup(func() {
		assert.Check(t, engine.Remove(context.Background(), runners.Resource{Kind: runners.KindContainer, Name: team}))
	})
	found, err := engine.List(t.Context(), runners.KindContainer, "example.team="+team)
	assert.NilError(t, err)
	assert.Equal(t, len(found), 1)
}
