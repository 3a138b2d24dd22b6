package docker_test

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
)

func TestFind(t *testing.T) {
	socket, podman := enginetest.Socket(t, "docker"), enginetest.Socket(t, "podman")
	dir := enginetest.Folder(t, map[string]string{
		"chosen/config.json": "\ufeff" + `{"currentContext": "test"}`,
		fmt.Sprintf("chosen/contexts/meta/%x/meta.json", sha256.Sum256([]byte("test"))): fmt.Sprintf(`{"Endpoints": {"docker": {"Host": "unix://%s"}}}`, socket),
		"bin/docker": "",
	})
	assert.NilError(t, os.Symlink(socket, dir+"/docker.sock"))
	for name, c := range map[string]struct {
		env               []string
		found, by, reason string
	}{
		"usual socket":    {env: []string{"XDG_RUNTIME_DIR=" + dir}, found: dir + "/docker.sock", by: "it answers at unix://"},
		"variable":        {env: []string{"DOCKER_HOST=unix://" + socket}, found: socket, by: "DOCKER_HOST is set"},
		"current context": {env: []string{"XDG_RUNTIME_DIR=" + dir, "DOCKER_CONFIG=" + dir + "/chosen"}, found: socket, by: "it is the current `docker context`"},
		"unknown context": {env: []string{"DOCKER_CONFIG=" + dir + "/chosen", "DOCKER_CONTEXT=other"}, reason: `no context "other"`},
		"no falling back": {env: []string{"XDG_RUNTIME_DIR=" + dir, "DOCKER_HOST=unix://" + dir + "/none"}, reason: "/none (from DOCKER_HOST)"},
		"bad address":     {env: []string{"DOCKER_HOST=" + socket}, reason: "is not a unix://"},
		"really Podman":   {env: []string{"DOCKER_HOST=unix://" + podman}, reason: "is Podman"},
		"not installed":   {reason: "Docker is not installed"},
		"not running":     {env: []string{"PATH=" + dir + "/bin"}, reason: "Docker is not running"},
	} {
		t.Run(name, func(t *testing.T) {
			engine, err := docker.Open(t.Context(), enginetest.Host(t, dir, socket, podman), docker.Options{Environ: c.env})
			if c.reason != "" {
				_ = enginetest.Unavailable(t, err, c.reason)
				return
			}
			assert.NilError(t, err)
			defer engine.Close()
			assert.Equal(t, engine.Info().Endpoint, "unix://"+c.found)
			assert.Check(t, strings.HasPrefix(engine.Info().FoundBy, c.by), engine.Info().FoundBy)
			assert.Equal(t, engine.Info().Explicit, name == "variable")
		})
	}
}

func TestHungEngine(t *testing.T) {
	t.Parallel()
	socket := enginetest.Folder(t, nil) + "/docker.sock"
	listener, err := net.Listen("unix", socket)
	assert.NilError(t, err)
	defer listener.Close()
	_, err = docker.Open(t.Context(), enginetest.Host(t, socket), docker.Options{Endpoint: "unix://" + socket})
	_ = enginetest.Unavailable(t, err, "did not answer within")
}

func TestEndpointKeepsItsTLSSettings(t *testing.T) {
	socket := enginetest.Socket(t, "docker")
	front := httptest.NewTLSServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if !regexp.MustCompile(`^(/_ping|/v[\d.]+/info)$`).MatchString(r.In.URL.Path) {
				panic(http.ErrAbortHandler) // The port is open to all on this machine.
			}
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "d"
		},
		Transport: &http.Transport{Dial: func(_, _ string) (net.Conn, error) { return net.Dial("unix", socket) }},
	})
	defer front.Close()
	address := front.Listener.Addr().String()
	host := enginetest.Host(t, address)
	env := []string{"DOCKER_HOST=tcp://" + address, "DOCKER_TLS_VERIFY=1"}
	_, err := docker.Open(t.Context(), host, docker.Options{Environ: env})
	_ = enginetest.Unavailable(t, err, "certificate")

	certs := enginetest.Folder(t, map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))})
	first, err := docker.Open(t.Context(), host, docker.Options{Environ: append(env, "DOCKER_CERT_PATH="+certs)})
	assert.NilError(t, err)
	defer first.Close()
	second, err := docker.Open(t.Context(), host, docker.Options{Endpoint: first.Info().Endpoint})
	assert.NilError(t, err)
	defer second.Close()
	want := first.Info()
	want.FoundBy, want.Explicit = "it answers at tcp://"+address, false
	assert.DeepEqual(t, second.Info(), want)
}
