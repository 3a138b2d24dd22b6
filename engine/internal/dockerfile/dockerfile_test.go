package dockerfile_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
)

const stages = `ARG TAG=1
FROM golang:$TAG AS build
COPY go.* cmd/app /src/
FROM unused AS docs
COPY docs /docs
FROM \
  alpine AS final
RUN --mount=type=bind,source=scripts,target=/s --mount=type=cache,target=/c true
COPY --from=build /src /src
COPY --from=busybox:1 /bin/sh /sh
`

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		assert.NilError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		assert.NilError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

func open(t *testing.T, source dockerfile.Source) *dockerfile.Context {
	t.Helper()
	context, err := dockerfile.Open(source)
	assert.NilError(t, err)
	return context
}

func unpack(t *testing.T, context *dockerfile.Context) map[string]string {
	t.Helper()
	var packed bytes.Buffer
	assert.NilError(t, context.Pack(&packed))
	files := map[string]string{}
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		assert.NilError(t, err)
		if content, err := io.ReadAll(archive); assert.Check(t, err) && header.Typeflag == tar.TypeReg {
			files[header.Name] = string(content)
		}
	}
}

func TestBasesAreThoseOfTheStagesThatTheTargetNeeds(t *testing.T) {
	for target, want := range map[string][]string{
		"":     {"golang:2", "alpine", "busybox:1"},
		"docs": {"unused"},
	} {
		file, err := dockerfile.Open(dockerfile.Source{Dir: t.TempDir(), Inline: stages, Args: map[string]string{"TAG": "2"}, Target: target})
		assert.NilError(t, err)
		assert.DeepEqual(t, file.Bases(), want)
	}
}

func TestRebaseKeepsEverythingElse(t *testing.T) {
	context := open(t, dockerfile.Source{Dir: t.TempDir(), Inline: stages})
	context.Rebase(func(ref string) string { return ref + "@pin" })
	want := strings.NewReplacer("golang:$TAG", "golang:1@pin", "alpine", "alpine@pin", "busybox:1", "busybox:1@pin").Replace(stages)
	assert.Equal(t, unpack(t, context)[context.Name], want)
}

func TestTheDigestFollowsOnlyWhatIsRead(t *testing.T) {
	for name, read := range map[string]bool{
		"go.mod": true, "cmd/app/main.go": true, "scripts/a/b.sh": true, "Dockerfile": true,
		"README.md": false, "cmd/other/main.go": false, "docs/index.md": false, "cmd/app/ignored.log": false,
	} {
		dir := t.TempDir()
		write(t, dir, map[string]string{"Dockerfile": stages, ".dockerignore": "**/*.log\r\n", "cmd/app/main.go": ""})
		source := dockerfile.Source{Dir: dir, Path: filepath.Join(dir, "Dockerfile")}
		before, err := open(t, source).Digest()
		assert.NilError(t, err)
		write(t, dir, map[string]string{name: stages + "# edited"})
		after, err := open(t, source).Digest()
		assert.NilError(t, err)
		assert.Equal(t, before != after, read, name)
		assert.Equal(t, open(t, source).Uses(filepath.Join(dir, name)), read, name)
	}
}

func TestPackHonoursTheIgnoreFileButSendsTheDockerfile(t *testing.T) {
	dir := t.TempDir()
	const ignore = "Dockerfile\nlogs\n!logs/keep\n"
	write(t, dir, map[string]string{"Dockerfile": "FROM scratch", ".dockerignore": ignore, "app": "a", "logs/drop": "d", "logs/keep": "k"})
	got := unpack(t, open(t, dockerfile.Source{Dir: dir, Path: filepath.Join(dir, "Dockerfile")}))
	assert.DeepEqual(t, got, map[string]string{"Dockerfile": "FROM scratch", ".dockerignore": ignore, "app": "a", "logs/keep": "k"})
}

func TestHidden(t *testing.T) {
	for ignored, want := range map[string]string{"other": "", "deploy": "deploy/Dockerfile", "*\n!deploy": ".dockerignore"} {
		dir := t.TempDir()
		write(t, dir, map[string]string{"deploy/Dockerfile": "FROM scratch", ".dockerignore": ignored})
		context := open(t, dockerfile.Source{Dir: dir, Path: filepath.Join(dir, "deploy", "Dockerfile")})
		assert.Equal(t, strings.Join(context.Hidden(), " "), want)
	}
}

func TestInputsThatAreNamedIndirectly(t *testing.T) {
	const perArchitecture = "ARG TARGETARCH\nFROM other AS b-mips\nFROM alpine AS b-" + runtime.GOARCH + "\nCOPY app /\nFROM b-${TARGETARCH}"
	for _, c := range []struct {
		text, platform string
		fetches        bool
	}{
		{text: "FROM alpine AS base\nONBUILD COPY app /\nFROM base"},
		{text: "FROM alpine\nARG FILE=https://example.com/a\nADD $FILE /", fetches: true},
		{text: perArchitecture, platform: "linux/" + runtime.GOARCH},
		{text: perArchitecture, fetches: true},
	} {
		dir := t.TempDir()
		context := open(t, dockerfile.Source{Dir: dir, Inline: c.text, Platform: c.platform})
		assert.Check(t, context.Uses(filepath.Join(dir, "app")), c.text)
		assert.Equal(t, context.Fetches(), c.fetches, c.text)
		assert.DeepEqual(t, context.Bases(), []string{"alpine"})
	}
}
