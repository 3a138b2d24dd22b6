package e2e

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/e2e/testbed"
)

const twoNetworks = `
-- compose.yaml --
services:
  web:
    image: busybox
    command: sh -c 'echo hello >/tmp/index.html; exec httpd -f -p 80 -h /tmp'
    restart: always
    networks: [front, back]
    volumes: ["data:/data", /anonymous]
    expose: ["80"]
    healthcheck: {test: "true", interval: 1h}
networks: {front: {}, back: {}}
volumes: {data: {}}
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate: {steps: {fetch: {image: busybox, run: "wget -qO- http://web/"}}}
`

func TestDockerWithoutAddressesAndAfterACrash(t *testing.T) {
	t.Parallel()
	docker := testbed.StartPrivateDocker(t, engineNamed(t, "docker"))
	f := newFixture(t, docker.Engine, twoNetworks)

	// Its pool has room for one network, and its processes cannot be seen from here.
	f.run(0, "run")
	f.assertClean()

	run := f.start("run", "--", "sh", "-c", "echo testing; sleep 600")
	run.await("testing$")
	docker.Crash()
	run.await("cancelled")
	docker.Start()
	run.exits(3).await("lost track of service web")
	f.awaitKeeper()
	f.assertClean()
}

func TestAnOrdinaryUserOfDockerIsRidOfRootsFiles(t *testing.T) {
	t.Parallel()
	user := engineNamed(t, "rootless")
	engine := testbed.StartPrivateDocker(t, engineNamed(t, "docker")).Engine
	engine.Rootless, engine.UID, engine.GID = true, user.UID, user.GID // which makes the fixture that user
	for _, path := range []string{filepath.Dir(engine.Socket), engine.Socket} {
		assert.NilError(t, os.Chown(path, user.UID, user.GID))
	}
	runScript(t, newFixture(t, engine, ""), "testdata/cleanup/files.txtar")
}

func TestATeardownThatFailsSaysHowToFinishIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "podman5"), twoNetworks)
	socket := f.path("relay.sock")
	f.env = append(f.env, "CONTAINER_HOST=unix://"+socket)

	// During a run, the keeper finishes it once the engine is back.
	cut := relay(t, socket, f.engine.Socket)
	run := f.start("run", "--", "sh", "-c", "echo testing; sleep 600")
	run.await("testing$")
	cut()
	id := run.exits(3).await(`cuebox down (\w{12})`)[1]
	run.await("podman .* rm .*label=cuebox.sandbox=" + id)
	cut = relay(t, socket, f.engine.Socket)
	f.awaitKeeper()
	f.assertClean()

	// A kept sandbox has no keeper. The commands for doing it by hand work as printed.
	id = strings.TrimSpace(f.run(0, "up").stdout())
	cut()
	byHand := f.run(3, "down", id).await(`(?s)by hand:\n(.*)`)[1]
	relay(t, socket, f.engine.Socket)
	f.exec("sh", "-ec", byHand).exits(0)
	assert.Equal(t, len(f.resources([]string{id})), 0)
	f.run(0, "down", id)
}

// relay passes connections from one socket on to another, until cut is called or the test ends.
func relay(t *testing.T, from, to string) (cut func()) {
	t.Helper()
	listener, err := net.Listen("unix", from)
	assert.NilError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	pass := func(dst, src net.Conn) {
		context.AfterFunc(ctx, func() { dst.Close() })
		_, _ = io.Copy(dst, src)
		_ = dst.(*net.UnixConn).CloseWrite()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			engine, err := net.Dial("unix", to)
			if err != nil {
				client.Close()
				continue
			}
			go pass(engine, client)
			go pass(client, engine)
		}
	}()
	cut = func() {
		listener.Close()
		cancel()
	}
	t.Cleanup(cut)
	return cut
}
