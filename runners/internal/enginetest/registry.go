// Package enginetest holds what the tests of the Docker and Podman runners share.
package enginetest

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
)

func checkLogins(t *testing.T, e testbed.Engine, open Opener) {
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
			engine := open(t, e, "HOME="+home, "PATH="+home, "XDG_RUNTIME_DIR="+home)
			checkPull(t, engine, publish(t, engine, c.registry).ref)
			base := publish(t, engine, c.registry).ref
			Build(t, engine, runners.Build{Pull: true}, "FROM "+base+"\nLABEL base="+base)
		})
	}
	t.Run("refused", func(t *testing.T) {
		home := Folder(t, map[string]string{".docker/config.json": `{"credsStore": "gone"}`})
		engine := open(t, e, "HOME="+home, "XDG_RUNTIME_DIR="+home)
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
