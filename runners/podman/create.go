package podman

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/engineapi"
)

func (e *engine) CreateContainer(ctx context.Context, c runners.Container) (string, error) {
	s, err := e.prepare(ctx, c)
	var created struct{ ID string }
	if err == nil {
		err = e.gate.Finish(ctx, func(ctx context.Context) error {
			return e.api.call(ctx, post("/containers/create", "").carrying(s), &created)
		})
	}
	err = engineapi.Mark(err, runners.ErrConflict, "is already in use")
	return created.ID, engineapi.During(err, "create container", c.Name)
}

func (e *engine) prepare(ctx context.Context, c runners.Container) (*spec, error) {
	if len(c.Limits.Ulimits) > 0 && !e.since(5, 0) && !e.info.Rootless && !e.info.Distant {
		limits, _ := e.host.ReadFile(ctx, "/proc/self/limits") // Where there is none, Podman's own values stay.
		c.Limits.Ulimits = completeUlimits(c.Limits.Ulimits, string(limits))
	}
	s, err := newSpec(c, e.info)
	if err != nil {
		return nil, err
	}
	image, err := e.findImage(ctx, c.Image)
	if err != nil {
		return nil, err
	}
	if err := s.fitTo(image, c); err != nil {
		return nil, err
	}
	if s.HostAdd, err = e.resolveHostGateway(ctx, c.Networking); err != nil {
		return nil, err
	}
	// Before 4.4 the container's own servers replace the network's, and with it the names of its neighbours.
	if networks := c.Networking.Networks; len(s.DNSServers) > 0 && len(networks) > 0 && !e.since(4, 4) {
		gateway, err := e.gatewayOf(ctx, networks[0].Network)
		if err != nil {
			return nil, err
		}
		if gateway != "" {
			s.DNSServers = append([]string{gateway}, s.DNSServers...)
		}
	}
	return s, e.createSources(ctx, c.Mounts)
}

// completeUlimits adds the host's own hard limits for processes and files. Given any limit, Podman 4
// forgets those in containers.conf, and asks for more than an engine in a CI container may grant.
func completeUlimits(given []runners.Ulimit, hostLimits string) []runners.Ulimit {
	for line := range strings.Lines(hostLimits) {
		for name, format := range map[string]string{"nproc": "Max processes %s %d", "nofile": "Max open files %s %d"} {
			var hard int64
			_, err := fmt.Sscanf(line, format, new(string), &hard)
			if err == nil && !slices.ContainsFunc(given, func(u runners.Ulimit) bool { return u.Name == name }) {
				given = append(slices.Clip(given), runners.Ulimit{Name: name, Soft: hard, Hard: hard})
			}
		}
	}
	return given
}

// fitTo does the part of Docker's rules that depends on the image.
func (s *spec) fitTo(image imageData, c runners.Container) error {
	if wanted := engineapi.Platform(c.Platform); wanted.Architecture != "" && wanted.Architecture != image.Architecture {
		return engineapi.Fail(runners.ErrNotFound, "image %s is for %s/%s, not %s", c.Image, image.OS, image.Architecture, c.Platform)
	}
	s.Image = image.ref
	if engineapi.ClearsCommand(c) {
		s.Entrypoint = image.Config.Entrypoint
	}
	if user, _, _ := strings.Cut(cmp.Or(c.User, image.Config.User), ":"); user == "" || user == "0" || user == "root" {
		s.grantDockerCapabilities()
	}
	// Podman adds these by itself.
	for _, name := range []string{"container", "TERM"} {
		inImage := slices.ContainsFunc(image.Config.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		if !inImage && (name != "TERM" || !c.TTY) {
			s.UnsetEnv = append(s.UnsetEnv, name)
		}
	}
	return nil
}
