package podman_test

import (
	"fmt"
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
		env    []string
		start  bool
		reason string
	}{
		"default connection":  {env: []string{"XDG_CONFIG_HOME=" + dir + "/5"}},
		"Podman 4 connection": {env: []string{"XDG_CONFIG_HOME=" + dir + "/4", "CONTAINER_CONNECTION=b"}},
		"behind DOCKER_HOST":  {env: []string{"DOCKER_HOST=unix://" + socket}},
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
		})
	}
}

func TestServiceIsSharedStaysWhileOpenAndComesBack(t *testing.T) {
	t.Parallel()
	enginetest.Socket(t, "podman") // Where the testbed runs, so does Podman.
	program := testbed.Tool(t, "podman")
	dir := enginetest.Folder(t, nil)
	// This podman has storage of its own, counts its starts, and is idle after two seconds.
	wrapper := fmt.Sprintf("#!/bin/sh\necho $SECRET >>%[1]s/starts\nexec %[2]s --root %[1]s/root --runroot %[1]s/run --tmpdir %[1]s/tmp "+
		"--network-config-dir %[1]s/net --storage-driver vfs --cgroup-manager cgroupfs --events-backend none \"$@\" --time 2", dir, program)
	assert.NilError(t, os.WriteFile(dir+"/podman", []byte(wrapper), 0o700))
	opts := podman.Options{
		Environ:  []string{"PATH=" + dir + ":/usr/sbin:/usr/bin:/bin", "HOME=" + dir, "SECRET=leaked"},
		StateDir: filepath.Join(dir, strings.Repeat("long", 30)),
	}
	host := enginetest.Host(t, fmt.Sprintf("/tmp/cuebox-%d/podman-", os.Getuid()))
	starts := func() string {
		text, _ := os.ReadFile(dir + "/starts")
		return string(text)
	}
	exits := func(engine runners.Containers) {
		assert.NilError(t, engine.Close())
		poll.WaitOn(t, func(poll.LogT) poll.Result {
			if _, err := os.Stat(strings.TrimPrefix(engine.Info().Endpoint, "unix://")); err == nil {
				return poll.Continue("the service still listens")
			}
			return poll.Success()
		}, poll.WithTimeout(time.Minute))
	}

	var engines [4]runners.Containers
	var group errgroup.Group
	for i := range engines {
		group.Go(func() (err error) {
			engines[i], err = podman.Open(t.Context(), host, opts)
			return err
		})
	}
	assert.NilError(t, group.Wait())
	assert.Equal(t, starts(), "\n")
	for _, engine := range engines[1:] {
		assert.NilError(t, engine.Close())
	}
	time.Sleep(7 * time.Second) // Podman hangs up on an idle connection after four seconds, and would exit two later.
	_, err := engines[0].List(t.Context(), runners.KindVolume, "")
	assert.NilError(t, err)
	exits(engines[0])

	opts.Endpoint = engines[0].Info().Endpoint
	reopened, err := podman.Open(t.Context(), host, opts)
	assert.NilError(t, err)
	assert.Equal(t, starts(), "\n\n")
	exits(reopened)
}
