package docker_test

import (
	"bufio"
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
)

// serve hands each connection to a new socket to handle, and returns the socket's path.
func serve(t *testing.T, handle func(net.Conn)) string {
	socket := enginetest.Folder(t, nil) + "/s.sock"
	listener, err := net.Listen("unix", socket)
	assert.NilError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return socket
}

func TestBuildReachesSSHKeys(t *testing.T) {
	// Message 11 asks an agent for its keys.
	const dockerfile = `FROM python:3.11-slim
RUN --mount=type=ssh --mount=type=ssh,id=file,target=/file python3 -c 'import os, socket; \
  ask = lambda s, path: (s.connect(path), s.send(b"\0\0\0\1\x0b"), s.recv(9, socket.MSG_WAITALL))[2][8]; \
  print("keys:", ask(socket.socket(socket.AF_UNIX), os.environ["SSH_AUTH_SOCK"]), ask(socket.socket(socket.AF_UNIX), "/file"))'`
	enginetest.Each(t, "docker", func(t *testing.T, e testbed.Engine) {
		keyring := agent.NewKeyring()
		var key ed25519.PrivateKey
		for range 2 {
			_, key, _ = ed25519.GenerateKey(nil)
			assert.NilError(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
		}
		block, err := ssh.MarshalPrivateKey(key, "")
		assert.NilError(t, err)
		file := enginetest.Folder(t, map[string]string{"key": string(pem.EncodeToMemory(block))}) + "/key"
		socket := serve(t, func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) })
		build := runners.Build{NoCache: true, SSH: []runners.BuildSSH{{ID: "default"}, {ID: "file", Path: file}}}
		assert.Check(t, is.Contains(enginetest.Build(t, open(t, e, "SSH_AUTH_SOCK="+socket), build, dockerfile), "keys: 2 1"))

		_, err = open(t, e).BuildImage(t.Context(), build, enginetest.Context(t, dockerfile), nil)
		assert.ErrorContains(t, err, "SSH_AUTH_SOCK is not set")
	})
}

func TestBuildCaches(t *testing.T) {
	enginetest.Each(t, "docker", func(t *testing.T, e testbed.Engine) {
		engine, dir := open(t, e), t.TempDir()
		remote := testbed.Registry(t).Addr + "/" + enginetest.Name() + ":cache"
		build := runners.Build{
			CacheFrom: []string{"type=gha", "type=local,src=" + dir, "type=registry,ref=" + remote},
			CacheTo:   []string{"type=inline", "type=local,dest=" + dir, remote},
		}
		log := enginetest.Build(t, engine, build, "FROM busybox\nRUN echo "+remote+" >/name")
		assert.Check(t, is.Contains(log, `the cache of type "gha" is not used`))
		assert.Check(t, is.Contains(log, "importing cache manifest from "+remote))
		if e.Name == "docker28" {
			_, err := os.Stat(filepath.Join(dir, "index.json"))
			assert.Check(t, err)
			assert.Check(t, is.Contains(log, "exporting cache to registry"))
		} else {
			assert.Check(t, is.Contains(log, `"local" is not used: it needs Docker's containerd image store`))
		}
		_, err := engine.BuildImage(t.Context(), runners.Build{CacheTo: []string{"mode=max"}}, enginetest.Context(t, ""), nil)
		assert.ErrorContains(t, err, `the cache "mode=max" has no type`)
	})
}

func TestBuildFromARemoteContextWithHostGateway(t *testing.T) {
	enginetest.Each(t, "docker", func(t *testing.T, e testbed.Engine) {
		archive, err := io.ReadAll(enginetest.Context(t, "FROM busybox\nRUN grep outside /etc/hosts"))
		assert.NilError(t, err)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
		defer server.Close()
		host, want := "outside:192.0.2.1", `192\.0\.2\.1\s+outside`
		if e.Name == "docker28" { // Docker 20.10 has no host-gateway for builds.
			host, want = "outside:host-gateway", `10\.\d+\.0\.1\s+outside`
		}
		engine, build := open(t, e), runners.Build{Tag: enginetest.Name(), Remote: server.URL + "/c.tar", ExtraHosts: []string{host}, NoCache: true}
		var log strings.Builder
		_, err = engine.BuildImage(t.Context(), build, nil, &log)
		assert.NilError(t, err, log.String())
		assert.Check(t, engine.Remove(t.Context(), runners.Resource{Kind: runners.KindImage, Name: build.Tag}))
		assert.Check(t, is.Regexp(want, log.String()))
	})
}

// Moby plans to drop /session and /grpc, and to take HTTP/2 on the API's own socket.
func TestBuildOnADaemonWithoutUpgradeRoutes(t *testing.T) {
	t.Parallel()
	actual := enginetest.First(t, "docker")
	rest := enginetest.Relay(t, actual, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if r.Header.Get("Upgrade") == "h2c" {
			engine = http.NotFoundHandler()
		}
		engine.ServeHTTP(w, r)
	})
	future := actual
	future.Socket = serve(t, func(conn net.Conn) {
		from, target := bufio.NewReader(conn), rest.Socket
		if start, _ := from.Peek(3); string(start) == "PRI" {
			target = actual.Socket
		}
		behind, err := net.Dial("unix", target)
		if !assert.Check(t, err) {
			return
		}
		answers := bufio.NewReader(behind)
		if target == actual.Socket {
			_, _ = io.WriteString(behind, "POST /grpc HTTP/1.1\r\nHost: d\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
			_, _ = http.ReadResponse(answers, nil) //nolint:bodyclose // Its body is the connection.
		}
		go func() {
			defer behind.Close()
			_, _ = io.Copy(behind, from)
		}()
		_, _ = io.Copy(conn, answers)
	})
	log := enginetest.Build(t, open(t, future), runners.Build{NoCache: true}, "FROM busybox\nRUN echo built $((6*7))")
	assert.Check(t, is.Regexp(`built 42\n#\d+ DONE`, log))
}

func TestBuildWithoutBuildKit(t *testing.T) {
	t.Parallel()
	engine := open(t, enginetest.Relay(t, enginetest.First(t, "docker"), func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/_ping") {
			w.Header().Set("Builder-Version", "1")
		}
		engine.ServeHTTP(w, r)
	}))
	assert.Check(t, is.Contains(enginetest.Build(t, engine, runners.Build{}, "FROM busybox\nLABEL own="+enginetest.Name()), "Step 2/2"))
	_, err := engine.BuildImage(t.Context(), runners.Build{SSH: []runners.BuildSSH{{ID: "default"}}}, enginetest.Context(t, ""), nil)
	assert.ErrorContains(t, err, "need BuildKit")
}
