// Package enginetest holds what the tests of the Docker and Podman runners share.
package enginetest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

// Registries checks pulls, and builds on registry images, with the engine that open returns for an environment.
func Registries(t *testing.T, open func(t *testing.T, environ ...string) runners.Containers) {
	private := testbed.AuthRegistry(t)
	login := base64.StdEncoding.EncodeToString([]byte(private.User + ":" + private.Password))
	saved := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, private.Addr, login)
	helper := fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'", private.User, private.Password)
	for name, c := range map[string]struct {
		registry testbed.ImageRegistry
		files    map[string]string
	}{
		"public":      {testbed.Registry(t), nil},
		"config.json": {private, map[string]string{".docker/config.json": saved}},
		"auth.json":   {private, map[string]string{".config/containers/auth.json": saved}},
		"helper": {private, map[string]string{
			".docker/config.json": fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, private.Addr), "docker-credential-test": helper,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			home := Folder(t, c.files)
			engine := open(t, "HOME="+home, "PATH="+home, "XDG_RUNTIME_DIR="+home)
			checkPull(t, engine, publish(t, engine, c.registry))
			checkBuildFrom(t, engine, publish(t, engine, c.registry))
		})
	}
	t.Run("refused", func(t *testing.T) {
		home := Folder(t, map[string]string{".docker/config.json": `{"credsStore": "gone"}`})
		engine := open(t, "HOME="+home, "XDG_RUNTIME_DIR="+home)
		err := engine.PullImage(t.Context(), private.Addr+"/busybox", "", nil)
		assert.Check(t, is.ErrorContains(err, "docker-credential-gone is not on PATH"))
		err = engine.PullImage(t.Context(), testbed.Registry(t).Addr+"/busybox:absent", "", nil)
		assert.Check(t, is.ErrorIs(err, runners.ErrNotFound))
	})
}

func checkPull(t *testing.T, engine runners.Containers, ref string) {
	var last runners.Progress
	assert.NilError(t, engine.PullImage(t.Context(), ref, "", func(p runners.Progress) { last = p }))
	assert.Check(t, last.Status != "")
	image, err := engine.InspectImage(t.Context(), ref)
	assert.NilError(t, err)
	assert.Check(t, is.Contains(strings.Join(image.Digests, " "), ref+"@sha256:"))
}

func checkBuildFrom(t *testing.T, engine runners.Containers, ref string) {
	var stream bytes.Buffer
	dockerfile := "FROM " + ref + "\nLABEL base=" + ref + "\n"
	archive := tar.NewWriter(&stream)
	assert.NilError(t, archive.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(dockerfile))}))
	_, err := io.WriteString(archive, dockerfile)
	assert.NilError(t, err)
	assert.NilError(t, archive.Close())
	removeAfter(t, engine, ref+":built")
	var log strings.Builder
	_, err = engine.BuildImage(t.Context(), runners.Build{Tag: ref + ":built", Dockerfile: "Dockerfile", Pull: true}, &stream, &log)
	assert.NilError(t, err, log.String())
}

func removeAfter(t *testing.T, engine runners.Containers, tag string) {
	t.Cleanup(func() {
		assert.Check(t, engine.Remove(context.Background(), runners.Resource{Kind: runners.KindImage, Name: tag}))
	})
}

// publish gives the registry's busybox a name that no engine knows yet.
func publish(t *testing.T, engine runners.Containers, registry testbed.ImageRegistry) string {
	const manifestTypes = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json"
	call := func(method, path, kind string, body []byte) ([]byte, string) {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+registry.Addr+"/v2/"+path, bytes.NewReader(body))
		assert.NilError(t, err)
		request.Header = http.Header{"Accept": {manifestTypes}, "Content-Type": {kind}}
		request.SetBasicAuth(registry.User, registry.Password)
		response, err := http.DefaultClient.Do(request)
		assert.NilError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		assert.Assert(t, err == nil && response.StatusCode < 300, "%s %s: %s", method, path, answer)
		return answer, response.Header.Get("Content-Type")
	}
	name := "runners-" + strings.ToLower(rand.Text()[:10])
	manifest, kind := call(http.MethodGet, "busybox/manifests/latest", "", nil)
	for _, digest := range regexp.MustCompile(`sha256:[0-9a-f]{64}`).FindAllString(string(manifest), -1) {
		call(http.MethodPost, name+"/blobs/uploads/?from=busybox&mount="+digest, "", nil)
	}
	call(http.MethodPut, name+"/manifests/latest", kind, manifest)
	removeAfter(t, engine, registry.Addr+"/"+name)
	return registry.Addr + "/" + name
}

// Folder returns a new folder with the given files, all executable. Its path is short enough for sockets.
func Folder(t *testing.T, files map[string]string) string {
	dir, err := os.MkdirTemp("", "cuebox")
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, os.RemoveAll(dir)) })
	for name, text := range files {
		path := filepath.Join(dir, name)
		assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		assert.NilError(t, os.WriteFile(path, []byte(text), 0o700))
	}
	return dir
}
