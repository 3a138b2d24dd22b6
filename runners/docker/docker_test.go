package docker_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"testing"

	"github.com/moby/moby/api/types/container"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/docker"
	"github.com/cuebox/cuebox/runners/internal/enginetest"
	"github.com/cuebox/cuebox/runners/runnertest"
)

func open(t *testing.T, e testbed.Engine, environ ...string) runners.Containers {
	return openOn(t, enginetest.Host(t, e.Socket), e, environ...)
}

func openOn(t *testing.T, host runners.Host, e testbed.Engine, environ ...string) runners.Containers {
	engine, err := docker.Open(t.Context(), host, docker.Options{Environ: append(environ, e.Env()...)})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, engine.Close()) })
	return engine
}

func TestConformance(t *testing.T) {
	enginetest.Each(t, "docker", func(t *testing.T, e testbed.Engine) {
		engine := open(t, e)
		assert.Equal(t, engine.Info().Rootless, e.Rootless)
		runnertest.Containers(t, engine, testbed.Busybox)
		enginetest.Behaviour(t, e, open)
	})
}

// machine is a host of the given system that has only the given files.
type machine struct {
	runners.Host
	system string
	files  map[string]string
}

func (m machine) Info() runners.HostInfo { return runners.HostInfo{OS: m.system} }

func (m machine) ReadFile(_ context.Context, path string) ([]byte, error) {
	if text, found := m.files[path]; found {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

// created returns what an engine that describes itself with info is asked to create.
func created(t *testing.T, on machine, info string, c runners.Container) container.CreateRequest {
	seen := make(chan container.CreateRequest, 1)
	e := enginetest.Relay(t, enginetest.First(t, "docker"), enginetest.Creating(t, seen, enginetest.Answering("/info", http.StatusOK, info)))
	on.Host, c.Name, c.Image = enginetest.Host(t, e.Socket), "test", testbed.Busybox
	_, err := openOn(t, on, e).CreateContainer(t.Context(), c)
	assert.NilError(t, err)
	return <-seen
}

func TestHostGatewayLeadsToTheHost(t *testing.T) {
	linux := func(name string) machine {
		return machine{system: "linux", files: map[string]string{
			"/proc/sys/kernel/hostname": name + "\n", "/proc/net/fib_trie": "|-- 127.0.0.1\n/32 host LOCAL\n|-- 192.0.2.7\n/32 host LOCAL\n",
		}}
	}
	mac, windows := machine{system: "darwin"}, machine{system: "windows"}
	given := []string{"host.docker.internal:host-gateway", "api:host-gateway", "fixed:192.0.2.1"}
	for name, c := range map[string]struct {
		on   machine
		info string
		want []string
	}{
		"Linux":              {linux("pc"), `{"Name": "pc"}`, given},
		"Docker Desktop":     {mac, `{"Name": "docker-desktop", "OperatingSystem": "Docker Desktop"}`, given},
		"inside Lima":        {linux("lima-default"), `{"Name": "lima-default"}`, given},
		"Rancher on macOS":   {mac, `{"Name": "lima-rancher-desktop"}`, []string{"api:192.168.5.2", given[2]}},
		"Rancher on Windows": {windows, `{"OperatingSystem": "Rancher Desktop WSL Distribution"}`, []string{"api:192.168.127.254", given[2]}},
		"rootless": {
			linux("pc"), `{"Name": "pc", "SecurityOptions": ["name=rootless"]}`,
			[]string{"host.docker.internal:192.0.2.7", "api:192.0.2.7", given[2]},
		},
	} {
		request := created(t, c.on, c.info, runners.Container{Networking: runners.Networking{ExtraHosts: given}})
		assert.Check(t, is.DeepEqual(request.HostConfig.ExtraHosts, c.want), name)
	}
}

func TestTheDaemonsLogRotationIsOverridden(t *testing.T) {
	logs := created(t, machine{system: "linux"}, "{}", runners.Container{}).HostConfig.LogConfig
	assert.DeepEqual(t, logs.Config, map[string]string{"max-size": "1t", "max-file": "1", "compress": "false"})
}

func TestUserNSRemapIsTold(t *testing.T) {
	e := enginetest.First(t, "docker")
	assert.Check(t, !open(t, e).Info().UserNSRemap)
	remapped := enginetest.Relay(t, e, enginetest.Answering("/info", http.StatusOK, `{"SecurityOptions": ["name=userns"]}`))
	assert.Check(t, open(t, remapped).Info().UserNSRemap)
}

func TestNetworksAreListedDespiteAGatewayWithAPrefixLength(t *testing.T) {
	const list = `[{"Id": "1", "Name": "six", "IPAM": {"Config": [{"Subnet": "fd00::/64", "Gateway": "fd00::1/64"}]}}]`
	engine := open(t, enginetest.Relay(t, enginetest.First(t, "docker"), enginetest.Answering("/networks", http.StatusOK, list)))
	found, err := engine.List(t.Context(), runners.KindNetwork, "")
	assert.NilError(t, err)
	assert.DeepEqual(t, found, []runners.Resource{{Kind: runners.KindNetwork, ID: "1", Name: "six", Subnets: []string{"fd00::/64"}}})
}

func TestAPrivilegedPortIsNoConflict(t *testing.T) {
	const desktop = "Ports are not available: exposing port TCP 127.0.0.1:80 -> 0.0.0.0:0: "
	for said, conflict := range map[string]bool{
		desktop + "listen tcp 127.0.0.1:80: bind: permission denied":                         false,
		desktop + "failed to connect to /var/run/com.docker.vmnetd.sock: is vmnetd running?": false,
		desktop + "listen tcp 127.0.0.1:80: bind: address already in use":                    true,
	} {
		refusal := enginetest.Answering("/start", http.StatusInternalServerError, fmt.Sprintf(`{"message": %q}`, said))
		err := open(t, enginetest.Relay(t, enginetest.First(t, "docker"), refusal)).Start(t.Context(), "web")
		assert.Check(t, errors.Is(err, runners.ErrConflict) == conflict, "%v", err)
		assert.Check(t, conflict || is.ErrorContains(err, "allow privileged port mapping")().Success(), "%v", err)
	}
}
