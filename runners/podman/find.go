package podman

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/endpoint"
	"github.com/cuebox/cuebox/runners/internal/environ"
)

func advice(host runners.HostInfo) endpoint.Advice {
	start := "run `podman machine start` (the first time, `podman machine init` before it)"
	switch {
	case host.OS == "linux" && host.UID == 0:
		start = "run `systemctl start podman.socket`"
	case host.OS == "linux":
		start = "run `systemctl --user start podman.socket`"
	}
	return endpoint.Advice{Engine: "Podman", Start: start, Permit: "run as the socket's owner, or unset CONTAINER_HOST to use your own Podman"}
}

// choice is the places where one engine may answer, and the setting that names them, if any.
type choice struct {
	places []endpoint.Address
	origin endpoint.Origin
}

// find connects to the engine that the user chose or, if there is no choice, to the host's own.
func find(ctx context.Context, dialer endpoint.Dialer, own service, opts Options) (*endpoint.Link, error) {
	host := dialer.Host.Info()
	chosen, err := choose(ctx, dialer, opts.Endpoint)
	if err != nil {
		origin := cmp.Or(chosen.origin.Name, "its address")
		return nil, endpoint.Unavailable("correct "+origin, "Podman cannot be found by %s: %v", origin, err)
	}
	switch noStart := opts.NoStart || opts.IfRunning; {
	case len(chosen.places) == 0:
		return findUnchosen(ctx, dialer, own, noStart)
	case chosen.places[0] == own.address():
		return own.connect(ctx, noStart)
	}
	link, err := dialer.First(ctx, chosen.places)
	if err != nil {
		return nil, advice(host).Explain(err, chosen.origin.Name)
	}
	link.Origin = chosen.origin
	return link, nil
}

func choose(ctx context.Context, dialer endpoint.Dialer, reopen string) (choice, error) {
	host, env := dialer.Host.Info(), dialer.Settings()
	var target connection
	origin := endpoint.Origin{Variable: true}
	var err error
	switch {
	case reopen != "":
		address, err := endpoint.Parse(reopen)
		return choice{places: []endpoint.Address{address}}, err
	case host.Remote:
		target, origin.Name = connection{URI: env.Get("CONTAINER_HOST")}, "the host's CONTAINER_HOST"
	case env.Get("CONTAINER_HOST") != "":
		target, origin.Name = connection{URI: env.Get("CONTAINER_HOST"), Identity: env.Get("CONTAINER_SSHKEY")}, "CONTAINER_HOST"
	case env.Get("CONTAINER_CONNECTION") != "":
		origin.Name = "CONTAINER_CONNECTION"
		target, err = loadConnection(env, env.Get(origin.Name))
	case host.OS != "linux" || !dialer.Installed(ctx):
		// Only a podman that cannot run containers itself turns to its default connection.
		origin = endpoint.Origin{Name: "the default `podman system connection`"}
		target, err = loadConnection(env, "")
	}
	if err != nil || target.URI == "" {
		return choice{origin: origin}, err
	}
	places, err := target.places(host.OS, env)
	return choice{places, origin}, err
}

func findUnchosen(ctx context.Context, dialer endpoint.Dialer, own service, noStart bool) (*endpoint.Link, error) {
	host := dialer.Host.Info()
	if link := behindDockerHost(ctx, dialer); link != nil {
		return link, nil
	}
	link, err := dialer.First(ctx, usualPlaces(host, dialer.Settings()))
	if err == nil || ctx.Err() != nil || endpoint.Is(err, endpoint.Hung) {
		return link, advice(host).Explain(err, "")
	}
	switch installed := dialer.Installed(ctx); {
	case installed && host.OS == "linux" && own.dir != "":
		return own.connect(ctx, noStart)
	case !installed && !endpoint.Is(err, endpoint.Denied):
		return nil, endpoint.Unavailable("install it (https://podman.io/docs/installation), or set CONTAINER_HOST", "Podman is not installed")
	}
	return nil, advice(host).Explain(err, "")
}

// behindDockerHost finds the Podman of those who point Docker's tools at its socket.
func behindDockerHost(ctx context.Context, dialer endpoint.Dialer) *endpoint.Link {
	address, err := endpoint.Parse(dialer.Settings().Get("DOCKER_HOST"))
	if err != nil || address.Host != "" {
		return nil
	}
	link, err := dialer.Connect(ctx, address)
	if err != nil {
		return nil
	}
	if link.PodmanVersion == "" {
		link.Transport.CloseIdleConnections()
		return nil
	}
	link.Origin = endpoint.Origin{Name: "DOCKER_HOST", Variable: true}
	return link
}

func usualPlaces(host runners.HostInfo, env environ.Env) []endpoint.Address {
	switch {
	case host.OS != "linux":
		return machinePlaces(host.OS, env, "podman-machine-default")
	case host.UID == 0:
		return []endpoint.Address{endpoint.Socket("/run/podman/podman.sock")}
	}
	runtimeDir := cmp.Or(env.Get("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", host.UID))
	return []endpoint.Address{endpoint.Socket(runtimeDir + "/podman/podman.sock")}
}

// machinePlaces returns where a Podman machine forwards its API to.
func machinePlaces(system string, env environ.Env, machine string) []endpoint.Address {
	if system == "windows" {
		if !strings.HasPrefix(machine, "podman") {
			machine = "podman-" + machine
		}
		return []endpoint.Address{endpoint.Pipe(machine)}
	}
	var places []endpoint.Address
	// On macOS Podman ignores the first, which some users set for other programs.
	for _, dir := range []string{env.Get("XDG_RUNTIME_DIR"), cmp.Or(env.Get("TMPDIR"), "/tmp")} {
		if dir != "" {
			places = append(places, endpoint.Socket(strings.TrimSuffix(dir, "/")+"/podman/"+machine+"-api.sock"))
		}
	}
	if version4 := env.Home(".local", "share", "containers", "podman", "machine", "podman.sock"); version4 != "" {
		places = append(places, endpoint.Socket(version4))
	}
	return places
}

// clientEnv returns the variables that point podman, docker and compose at address.
func clientEnv(address endpoint.Address) []string {
	switch {
	case address.Scheme == "npipe":
		return []string{"DOCKER_HOST=" + address.URL()} // podman takes no pipe, and finds its machine by itself.
	case address.Identity != "":
		return []string{"CONTAINER_HOST=" + address.URL(), "CONTAINER_SSHKEY=" + address.Identity}
	}
	return []string{"CONTAINER_HOST=" + address.URL(), "DOCKER_HOST=" + address.URL()}
}
