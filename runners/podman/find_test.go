package podman_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/podman"
)

func TestFind(t *testing.T) {
	socket, docker := enginetest.Socket(t, "podman"), enginetest.Socket(t, "docker")
	dir := enginetest.Folder(t, map[string]string{
		"5/containers/podman-connections.json": fmt.Sprintf(`{"Connection": {"Default": "a", "Connections": {"a": {"URI": "unix://%s"}}}}`, socket),
		"4/containers/containers.conf":         fmt.Sprintf("[engine.service_destinations.b]\nuri = 'unix://%s'", socket),
		"bin/podman":                           "#!/bin/sh\necho 'Error: no subuid ranges' >&2",
	})
	for name, c := range map[string]struct {
		env        []string
		start      bool
		by, reason string
	}{
		"default connection":  {env: []string{"XDG_CONFIG_HOME=" + dir + "/5"}, by: "it is the default `podman system connection`"},
		"Podman 4 connection": {env: []string{"XDG_CONFIG_HOME=" + dir + "/4", "CONTAINER_CONNECTION=b"}, by: "CONTAINER_CONNECTION is set"},
		"behind DOCKER_HOST":  {env: []string{"DOCKER_HOST=unix://" + socket}, by: "DOCKER_HOST is set"},
		"unknown connection":  {env: []string{"CONTAINER_CONNECTION=c"}, reason: `no connection "c"`},
		"no falling back":     {env: []string{"DOCKER_HOST=unix://" + socket, "CONTAINER_HOST=unix://" + dir + "/none"}, reason: "/none (from CONTAINER_HOST)"},
		"really Docker":       {env: []string{"CONTAINER_HOST=unix://" + docker}, reason: "is not Podman"},
		"not installed":       {env: []string{"DOCKER_HOST=unix://" + docker}, reason: "Podman is not installed"},
		"not started":         {env: []string{"PATH=" + dir + "/bin"}, reason: "its service is not running"},
		"fails to start":      {env: []string{"PATH=" + dir + "/bin:/usr/bin:/bin"}, start: true, reason: "no subuid ranges"},
	} {
		t.Run(name, func(t *testing.T) {
			state := enginetest.Folder(t, nil)
			engine, err := podman.Open(t.Context(), enginetest.Host(t, dir, state, socket, docker), podman.Options{Environ: c.env, StateDir: state, NoStart: !c.start})
			written, _ := os.ReadDir(state)
			assert.Equal(t, len(written) > 0, c.start)
			if c.reason != "" {
				assert.Equal(t, enginetest.Unavailable(t, err, c.reason).Dormant, name == "not started")
				return
			}
			assert.NilError(t, err)
			defer engine.Close()
			assert.Equal(t, engine.Info().Endpoint, "unix://"+socket)
			assert.Equal(t, engine.Info().FoundBy, c.by)
			assert.Equal(t, engine.Info().Explicit, strings.HasSuffix(c.by, "is set"))
			assert.Check(t, !engine.Info().OwnService)
		})
	}
}

// ownPodman is a podman that has storage of its own, counts its starts, and is idle after two seconds.
type ownPodman struct {
	t    *testing.T
	dir  string
	host runners.Host
	opts podman.Options
}

func newOwnPodman(t *testing.T) *ownPodman {
	enginetest.Socket(t, "podman") // Where the testbed runs, so does Podman.
	dir := enginetest.Folder(t, nil)
	wrapper := fmt.Sprintf("#!/bin/sh\necho $SECRET >>%[1]s/starts\nexec %[2]s --root %[1]s/root --runroot %[1]s/run --tmpdir %[1]s/tmp "+
		"--network-config-dir %[1]s/net --storage-driver vfs --cgroup-manager cgroupfs --events-backend none \"$@\" --time 2",
		dir, testbed.Tool(t, "podman"))
	assert.NilError(t, os.WriteFile(dir+"/podman", []byte(wrapper), 0o700))
	return &ownPodman{t, dir, enginetest.Host(t, fmt.Sprintf("/tmp/cuebox-%d/podman-", os.Getuid())), podman.Options{
		Environ:  []string{"PATH=" + dir + ":/usr/sbin:/usr/bin:/bin", "HOME=" + dir, "SECRET=leaked"},
		StateDir: filepath.Join(dir, strings.Repeat("long", 30)),
	}}
}

func (p *ownPodman) open() runners.Containers {
	engine, err := podman.Open(p.t.Context(), p.host, p.opts)
	assert.NilError(p.t, err)
	return engine
}

func (p *ownPodman) starts() string {
	text, _ := os.ReadFile(p.dir + "/starts")
	return string(text)
}

func socketOf(engine runners.Containers) string {
	return strings.TrimPrefix(engine.Info().Endpoint, "unix://")
}

func closeAndAwaitExit(t *testing.T, engine runners.Containers) {
	assert.NilError(t, engine.Close())
	poll.WaitOn(t, func(poll.LogT) poll.Result {
		if _, err := os.Stat(socketOf(engine)); err == nil {
			return poll.Continue("the service still listens")
		}
		return poll.Success()
	}, poll.WithTimeout(time.Minute))
}

func TestServiceIsSharedAndComesBackButNeverForAPassiveOpen(t *testing.T) {
	t.Parallel()
	p := newOwnPodman(t)
	var engines [4]runners.Containers
	var group errgroup.Group
	for i := range engines {
		group.Go(func() (err error) {
			engines[i], err = podman.Open(t.Context(), p.host, p.opts)
			return err
		})
	}
	assert.NilError(t, group.Wait())
	assert.Equal(t, p.starts(), "\n")
	for _, engine := range engines[1:] {
		assert.Check(t, engine.Info().OwnService && !engine.Info().Explicit)
		assert.NilError(t, engine.Close())
	}
	closeAndAwaitExit(t, engines[0])

	p.opts.Endpoint = engines[0].Info().Endpoint
	passive := p.opts
	passive.NoStart = true
	_, err := podman.Open(t.Context(), p.host, passive)
	assert.Check(t, enginetest.Unavailable(t, err, "not running").Dormant)
	assert.Equal(t, p.starts(), "\n")

	reopened := p.open()
	assert.Equal(t, p.starts(), "\n\n")
	closeAndAwaitExit(t, reopened)
}

// The clock is a second service. It starts later and has only an idle connection, on which it hangs up before it exits.
func TestServiceStaysWhileOpen(t *testing.T) {
	t.Parallel()
	held, clock := newOwnPodman(t).open(), newOwnPodman(t).open()
	idle, err := net.Dial("unix", socketOf(clock))
	assert.NilError(t, err)
	defer idle.Close()
	_, err = io.WriteString(idle, "GET /_ping HTTP/1.1\r\nHost: d\r\n\r\n")
	assert.NilError(t, err)
	closeAndAwaitExit(t, clock)

	_, err = held.List(t.Context(), runners.KindVolume, "")
	assert.NilError(t, err)
	closeAndAwaitExit(t, held)
}
