package builtin

import (
	"fmt"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
)

func TestADistrosEnginesAreRankedLikeThisMachines(t *testing.T) {
	t.Parallel()
	podman, docker := enginetest.Socket(t, "podman"), enginetest.Socket(t, "docker")
	dir := enginetest.Folder(t, map[string]string{
		"containers/podman-connections.json": fmt.Sprintf(`{"Connection": {"Default": "a", "Connections": {"a": {"URI": "unix://%s"}}}}`, podman),
		"bin/podman":                         "#!/bin/sh\necho it was started >&2",
	})
	running, idle := "XDG_CONFIG_HOME="+dir, "PATH="+dir+"/bin:/usr/bin:/bin"
	named, absent := "DOCKER_HOST=unix://"+docker, "DOCKER_HOST=unix://"+dir+"/none"
	for _, c := range []struct{ podman, docker, want string }{
		{running, named, "docker"},
		{idle, named, "docker"},
		{"CONTAINER_HOST=unix://" + podman, named, "podman"},
		{running, absent, "podman"},
		{idle, absent, ""},
	} {
		options := Options{Environ: []string{c.podman, c.docker}, StateDir: dir}
		engine, err := options.openEither(t.Context(), enginetest.Host(t, dir, podman, docker), runners.Connection{})
		if c.want == "" {
			assert.ErrorContains(t, err, "it was started")
			continue
		}
		assert.NilError(t, err)
		assert.Check(t, engine.Info().Name == c.want, "%+v", c)
		assert.Check(t, engine.Close())
	}
}
