package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
)

func TestTheEngineThatTheUserMeansIsTaken(t *testing.T) {
	t.Parallel()
	podman := engineNamed(t, "rootless")
	docker := "unix://" + lendSocket(t, engineNamed(t, "docker").Socket, podman.UID)
	f := newFixture(t, podman, "-- compose.yaml --\nservices: {idle: {image: busybox, command: sleep 600, network_mode: none}}")
	f.env = slices.DeleteFunc(f.env, func(variable string) bool { return strings.HasPrefix(variable, "CONTAINER_HOST=") })
	f.env = append(f.env, "XDG_RUNTIME_DIR="+f.path("home"))
	f.write(f.path("podman.txt"), "#!/bin/sh\ntouch \"$HOME/started\"; exit 1\n")
	f.exec("install", f.path("podman.txt"), f.path("bin", "podman")).exits(0)
	f.write(f.path("home", ".docker", "config.json"), `{"currentContext": "desk"}`)
	f.write(f.path("home", ".docker", "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte("desk"))), "meta.json"),
		fmt.Sprintf(`{"Endpoints": {"docker": {"Host": %q}}}`, docker))
	plans := func(dockerHost, want string) {
		t.Helper()
		f.env = append(f.env, "DOCKER_HOST="+dockerHost)
		assert.Check(t, is.Regexp(`(?m)^Runner +`+want, f.run(0, "plan", "--", "true").stdout()))
	}

	plans("unix://"+f.path("no-docker.sock"), `podman.*a run starts it\n +docker cannot be used: .*from DOCKER_HOST`)
	plans(docker, "docker: DOCKER_HOST is set")
	plans("", "docker: it is the current `docker context`")
	assert.Check(t, is.Equal(f.run(0, "run", "--json", "--", "true").json("runs.0.runner"), "docker"))
	assert.Check(t, is.Len(glob(f.path("home", "started")), 0))

	assert.NilError(t, os.Mkdir(f.path("home", "podman"), 0o755))
	assert.NilError(t, os.Symlink(podman.Socket, f.path("home", "podman", "podman.sock")))
	plans("", "podman: it answers at")
	f.run(0, "doctor").await(`^engine +ok +a run would take podman: it answers at`)
	plans(docker, "docker: DOCKER_HOST is set")
	assert.Check(t, is.Equal(f.run(0, "doctor", "--json").json("engine.runner"), "docker"))
}

// rewriting edits an engine's answers to the requests whose path ends in suffix.
func rewriting(suffix string, edit func(string) string) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			engine.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		engine.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.Code)
		_, _ = io.WriteString(w, edit(answer.Body.String()))
	}
}

func TestUnderSELinuxTheUsersFilesAreRelabelledOnlyOnRequest(t *testing.T) {
	t.Parallel()
	engine := engineNamed(t, "docker")
	f := newFixture(t, engine, `-- compose.yaml --
services: {app: {image: busybox, command: sleep 600, network_mode: none, volumes: ["../home:/asked:ro,z", "../bin:/plain:ro"]}}
`)
	enforcing := testbed.Relay(t, engine, rewriting("/info", strings.NewReplacer(`"SecurityOptions":[`, `"SecurityOptions":["name=selinux",`).Replace))
	f.env = append(f.env, enforcing.Env()...)
	binds := f.run(0, "run", "--shell", "sh", "--", "docker inspect -f '{{.HostConfig.Binds}}' cuebox-$CUEBOX_SANDBOX_ID-app-1").stdout()
	assert.Check(t, is.Contains(binds, ":/asked:ro,z"))
	assert.Check(t, is.Regexp(`:/plain:ro[] ]`, binds))
}

// Lima runs the engine in a machine of its own, and opens a published port on the host a second or two after it is there.
func TestAStepWaitsForAPortThatIsForwardedLate(t *testing.T) {
	t.Parallel()
	engine, inside, outside := engineNamed(t, "docker"), freePort(t), freePort(t)
	pid, hostPort := regexp.MustCompile(`"Pid":\d+`), `"HostPort":"%s"`
	forward := &http.Server{Addr: "127.0.0.1:" + outside, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "forwarded") })}
	defer forward.Close()
	// The engine's first command in the container looks for its sockets.
	notice := sync.OnceFunc(func() { time.AfterFunc(2*time.Second, func() { _ = forward.ListenAndServe() }) })
	lima := testbed.Relay(t, engine, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/exec") {
			notice()
		}
		rewriting("-web-1/json", func(answer string) string {
			return strings.ReplaceAll(pid.ReplaceAllString(answer, `"Pid":0`), fmt.Sprintf(hostPort, inside), fmt.Sprintf(hostPort, outside))
		})(w, r, engine)
	})
	f := newFixture(t, engine, fmt.Sprintf(`-- compose.yaml --
services: {web: {image: busybox, command: httpd -f -p 80, ports: ["127.0.0.1:%s:80"], healthcheck: {test: "true"}}}
`, inside))
	f.env = append(f.env, lima.Env()...)
	f.run(0, "run", "--shell", "sh", "--", testbed.Tool(t, "curl")+" -fsS http://$CUEBOX_ADDR_WEB_80; echo").await(`forwarded$`)
}

func TestABuildThatTheRegistryLetsDownIsWorthARetry(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker docker28 podman5", func(t *testing.T, engine testbed.Engine) {
		registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
		defer registry.Close()
		address := registry.Listener.Addr().String()
		if engine.Kind == "podman" { // It would insist on TLS, so here the registry is down.
			address = "127.0.0.1:" + freePort(t)
		}
		f := newFixture(t, engine, "-- compose.yaml --\nservices: {app: {build: {network: none}, network_mode: none}}")
		for dockerfile, cause := range map[string]string{
			"FROM " + address + "/base":                             "infrastructure",
			"FROM busybox\nRUN echo 503 Service Unavailable; false": "project",
		} {
			f.write("Dockerfile", dockerfile)
			run := f.run(3, "run", "--json", "--", "true")
			assert.Check(t, is.Equal(run.json("runs.0.cause"), cause), run.stderr())
		}
	})
}

func TestFilesAreTakenBackFromRemappedUsers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.StartPrivateDocker(t, engineNamed(t, "docker"), "--userns-remap", "cuebox-rootless").Engine, `-- cuebox.yaml --
profiles:
  e2e:
    provision:
      steps: {open: {run: chmod 777 .}}
      compose: {services: {db: {image: busybox, command: sleep 600, network_mode: none, volumes: [".:/repo"]}}}
    validate:
      steps: {write: {service: db, run: "cd /repo; umask 077; mkdir -p data/deep; echo row >data/deep/table; echo mine >file"}}
`)
	f.dropRoot()
	id := f.run(0, "run", "--keep", "--json").json("runs.0.sandbox_id")
	f.run(0, "diff", id).await(`^\+row$`)
	f.run(0, "down", id)
	left := f.exec("find", f.path("state"), "-type", "d", "-uid", "+99999").exits(0)
	assert.Check(t, is.Equal(left.stdout(), ""))
}
