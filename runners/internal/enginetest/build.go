package enginetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

// Name returns a name that nothing has yet.
func Name() string { return "runners-" + strings.ToLower(rand.Text()[:10]) }

// Build builds a Dockerfile, which must succeed, and returns the log. The image goes when the test ends.
func Build(t *testing.T, engine runners.Containers, build runners.Build, dockerfile string) string {
	t.Helper()
	build.Tag, build.Network = cmp.Or(build.Tag, Name()), cmp.Or(build.Network, "none")
	removeAfter(t, engine, build.Tag)
	var log strings.Builder
	_, err := engine.BuildImage(t.Context(), build, Context(t, dockerfile), &log)
	assert.NilError(t, err, log.String())
	return log.String()
}

// Context returns a build context that holds only a Dockerfile.
func Context(t *testing.T, dockerfile string) io.Reader {
	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	assert.NilError(t, archive.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))}))
	_, err := io.WriteString(archive, dockerfile)
	assert.NilError(t, err)
	assert.NilError(t, archive.Close())
	return &stream
}

func removeAfter(t *testing.T, engine runners.Containers, tag string) {
	t.Cleanup(func() {
		assert.Check(t, engine.Remove(context.Background(), runners.Resource{Kind: runners.KindImage, Name: tag}))
	})
}

// output runs a container to its end, and returns what it printed.
func output(t *testing.T, engine runners.Containers, c runners.Container) string {
	c.Name, c.Networking.Mode = Name(), "none"
	id, err := engine.CreateContainer(t.Context(), c)
	assert.NilError(t, err)
	defer func() {
		assert.Check(t, engine.Remove(t.Context(), runners.Resource{Kind: runners.KindContainer, ID: id}))
	}()
	assert.NilError(t, engine.Start(t.Context(), id))
	var printed strings.Builder
	assert.NilError(t, engine.Logs(t.Context(), id, true, &printed, nil))
	return printed.String()
}
