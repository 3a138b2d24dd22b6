package e2e

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
)

const everyKindOfCall = `
-- compose.yaml --
services:
  web: {image: busybox, command: sleep 600, volumes: ["data:/data"]}
volumes: {data: {}}
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    validate:
      steps:
        inside: {service: web, run: "true", timeout: 20s}
        fresh: {service: web, fresh: true, run: "true", timeout: 20s}
    constraints: {timeout: 60s}
`

// hang puts a relay before the fixture's engine. Until mend is called, it never answers a request whose
// method and path match pattern, nor, with forGood, any that follows the first such.
func (f *fixture) hang(pattern string, forGood bool) (mend func()) {
	f.t.Helper()
	socket, hangs := f.path("relay.sock"), regexp.MustCompile(pattern)
	f.env = append(f.env, map[string]string{"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}[f.engine.Kind]+"=unix://"+socket, "CUEBOX_CARRY=none")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", f.engine.Socket)
	}}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "d" },
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0), FlushInterval: -1,
	}
	var mended, stuck atomic.Bool
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mended.Load() || !stuck.Load() && !hangs.MatchString(r.Method+" "+r.URL.RequestURI()) {
			proxy.ServeHTTP(w, r)
			return
		}
		stuck.Store(forGood)
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a client that leaves
		<-r.Context().Done()
	})}
	listener, err := net.Listen("unix", socket)
	assert.NilError(f.t, err)
	go func() { _ = server.Serve(listener) }()
	f.t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return func() { mended.Store(true) }
}

// The runs only wait, so all go side by side whatever the limit on parallel tests.
func TestAnEngineThatHangsIsAnErrorAndItsKeeperTakesOver(t *testing.T) {
	t.Parallel()
	calls := map[string]string{
		"image": `GET .*/images/.*/json`, "network": `POST .*/networks/create`, "volume": `POST .*/volumes/create`,
		"create": `POST .*/containers/create`, "start": `POST .*/containers/.*/start`, "inspect": `GET .*/containers/.+/json`,
		"exec": `POST .*/containers/.*/exec`, "attach": `POST .*/exec/.*/start`, "status": `GET .*/exec/.*/json`,
		"wait": `POST .*/wait`, "logs": `GET .*/logs`, "list": `GET .*/containers/json`, "remove": `DELETE .*/containers/`,
		"everything": `POST .*/containers/.*/exec`,
	}
	var all sync.WaitGroup
	for _, engine := range []string{"docker", "podman5"} {
		for name, pattern := range calls {
			begun := make(chan struct{})
			release := sync.OnceFunc(func() { close(begun) })
			all.Go(func() {
				defer release()
				t.Run(engine+"/"+name, func(t *testing.T) {
					f := newFixture(t, engineNamed(t, engine), everyKindOfCall)
					mend := f.hang(pattern, name == "everything")
					run := f.start("run", "--json")
					run.await(`^e2e  `)
					release()
					assert.Equal(t, run.exits(3).json("runs.0.cause"), "infrastructure", run.stderr())
					assert.Assert(t, strings.Contains(run.stderr(), "the engine does not answer"), run.stderr())
					mend()
					f.awaitKeeper()
					f.assertClean()
				})
			})
			<-begun // Podman is slow to describe itself to many at once
		}
	}
	all.Wait()
}

func TestAListingSaysWhenAnEngineCannotBeAsked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, engineNamed(t, "docker"), everyKindOfCall)
	socket := f.path("relay.sock")
	f.env = append(f.env, "DOCKER_HOST=unix://"+socket)
	cut := relay(t, socket, f.engine.Socket)
	id := strings.TrimSpace(f.run(0, "up").stdout())
	cut()
	ls := f.run(0, "ls")
	ls.await(id + ` +unknown`)
	ls.await("its runner cannot be asked: Docker is not running")
	relay(t, socket, f.engine.Socket)
	f.run(0, "down", id)
}

// stalledPipe returns a pipe's end that nobody reads from until the test does.
func stalledPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	assert.NilError(t, err)
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func TestAStalledReaderOutlastsNoTimeLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	f.write("cuebox.cue", `profiles: e2e: {constraints: timeout: "2s", validate: steps: flood: run: "seq 200000; sleep 600"}`)
	cmd := f.command("cuebox", "run", "--junit", "junit.xml")
	_, cmd.Stdout = stalledPipe(t)
	f.launch(cmd).exits(1)
	f.assertClean()
	assert.Assert(t, strings.Contains(f.read("junit.xml"), "constraints.timeout"))
}

func TestAPagerOnADiffKeepsNoCommandWaiting(t *testing.T) {
	t.Parallel()
	f := newFixture(t, noEngine, "")
	f.write("cuebox.cue", `profiles: e2e: provision: steps: fill: run: "seq 200000 >numbers"`)
	id := strings.TrimSpace(f.run(0, "up").stdout())
	pager, writer := stalledPipe(t)
	cmd := f.command("cuebox", "diff", id)
	cmd.Stdout = writer
	diff := f.launch(cmd)
	writer.Close()
	_, err := pager.Read(make([]byte, 1))
	assert.NilError(t, err)

	f.run(0, "apply", id)
	f.run(0, "down", id)
	rest, err := io.ReadAll(pager)
	assert.NilError(t, err)
	assert.Assert(t, strings.HasSuffix(string(rest), "+200000\n"))
	diff.exits(0)
}
