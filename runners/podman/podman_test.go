package podman_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/podman"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, e := range testbed.Engines(t) {
		if e.Kind != "podman" {
			continue
		}
		state := t.TempDir()
		open := func(t *testing.T, environ ...string) runners.Containers {
			engine, err := podman.Open(t.Context(), enginetest.Host(t, e.Socket), podman.Options{Environ: append(environ, e.Env()...), StateDir: state})
			assert.NilError(t, err)
			t.Cleanup(func() { assert.Check(t, engine.Close()) })
			return engine
		}
		t.Run(e.Name, func(t *testing.T) {
			t.Parallel()
			engine := open(t)
			assert.Equal(t, engine.Info().Rootless, e.Rootless)
			assert.Check(t, e.Rootless || engine.Info().Enforces == runners.Enforcement{Memory: true, CPUs: true, Pids: true})
			runnertest.Containers(t, engine, testbed.Busybox)
			t.Run("Registries", func(t *testing.T) {
				t.Parallel()
				enginetest.Registries(t, open)
			})
		})
	}
}
