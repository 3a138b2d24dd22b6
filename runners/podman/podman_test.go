package podman_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/podman"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func open(t *testing.T, e testbed.Engine, environ ...string) runners.Containers {
	return openOn(t, enginetest.Host(t, e.Socket), append(environ, e.Env()...)...)
}

func openOn(t *testing.T, host runners.Host, environ ...string) runners.Containers {
	engine, err := podman.Open(t.Context(), host, podman.Options{Environ: environ, StateDir: t.TempDir()})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, engine.Close()) })
	return engine
}

func TestConformance(t *testing.T) {
	enginetest.Each(t, "podman", func(t *testing.T, e testbed.Engine) {
		engine := open(t, e)
		assert.Equal(t, engine.Info().Rootless, e.Rootless)
		assert.Check(t, e.Rootless || engine.Info().Enforces == runners.Enforcement{Memory: true, CPUs: true, Pids: true})
		runnertest.Containers(t, engine, testbed.Busybox)
		enginetest.Behaviour(t, e, open)
	})
}

func TestBuildCachesAndSSH(t *testing.T) {
	enginetest.Each(t, "podman", func(t *testing.T, e testbed.Engine) {
		engine, remote := open(t, e), testbed.Registry(t).Addr+"/"+enginetest.Name()
		build := runners.Build{CacheFrom: []string{"type=gha", remote + ":cache"}, CacheTo: []string{"type=registry,ref=" + remote + ":cache"}}
		log := enginetest.Build(t, engine, build, "FROM busybox\nRUN echo "+remote+" >/name")
		assert.Check(t, is.Contains(log, `the cache of type "gha" is not used`))
		if e.Name == "podman5" {
			assert.Check(t, is.Contains(log, "Pushing cache ["+remote+"]"))
		} else {
			assert.Check(t, is.Contains(log, `the cache of type "registry" is not used`))
		}
		_, err := engine.BuildImage(t.Context(), runners.Build{SSH: []runners.BuildSSH{{ID: "default"}}}, enginetest.Context(t, ""), nil)
		assert.ErrorContains(t, err, "give the key as a build secret")
	})
}

func TestAPrivilegedPortIsNoConflict(t *testing.T) {
	for _, said := range []string{
		"rootlessport cannot expose privileged port 80, you can add 'net.ipv4.ip_unprivileged_port_start=80' to /etc/sysctl.conf",
		"pasta failed with exit code 1: Failed to bind port 80 (Permission denied) for option '-t 127.0.0.1/80-80:80-80'",
	} {
		refusal := enginetest.Answering("/start", http.StatusInternalServerError, fmt.Sprintf(`{"message": %q}`, said))
		err := open(t, enginetest.Relay(t, enginetest.First(t, "podman"), refusal)).Start(t.Context(), "web")
		assert.Check(t, is.ErrorContains(err, `ports: "ephemeral"`))
		assert.Check(t, !errors.Is(err, runners.ErrConflict))
	}
}

type mac struct{ runners.Host }

func (mac) Info() runners.HostInfo { return runners.HostInfo{OS: "darwin"} }

func TestAMachineOnMacOSIsFoundAndReachesItsHost(t *testing.T) {
	given := []string{"host.docker.internal:host-gateway", "api:host-gateway"}
	for version, want := range map[string][]string{"5.5.2": {"api:192.168.127.254"}, "5.6.0": given} {
		seen := make(chan struct{ HostAdd []string }, 1)
		e := enginetest.Relay(t, enginetest.First(t, "podman"), enginetest.Creating(t, seen, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
			w.Header().Set("Libpod-Api-Version", version)
			engine.ServeHTTP(w, r)
		}))
		dir := enginetest.Folder(t, map[string]string{"podman/gvproxy.pid": ""})
		assert.NilError(t, os.Symlink(e.Socket, dir+"/podman/podman-machine-default-api.sock"))
		engine := openOn(t, mac{enginetest.Host(t, dir)}, "TMPDIR="+dir+"/", "XDG_RUNTIME_DIR="+dir+"/other")
		_, err := engine.CreateContainer(t.Context(), runners.Container{Image: testbed.Busybox, Networking: runners.Networking{ExtraHosts: given}})
		assert.NilError(t, err)
		assert.Check(t, is.DeepEqual((<-seen).HostAdd, want), version)
	}
}
