package docker_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, e := range testbed.Engines(t) {
		if e.Kind != "docker" {
			continue
		}
		open := func(t *testing.T, environ ...string) runners.Containers {
			engine, err := docker.Open(t.Context(), enginetest.Host(t, e.Socket), docker.Options{Environ: append(environ, e.Env()...)})
			assert.NilError(t, err)
			t.Cleanup(func() { assert.Check(t, engine.Close()) })
			return engine
		}
		t.Run(e.Name, func(t *testing.T) {
			t.Parallel()
			engine := open(t)
			assert.Equal(t, engine.Info().Rootless, e.Rootless)
			runnertest.Containers(t, engine, testbed.Busybox)
			t.Run("Registries", func(t *testing.T) {
				t.Parallel()
				enginetest.Registries(t, open)
			})
		})
	}
}
