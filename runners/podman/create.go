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
		c.Limits.Ulimits = e.completeUlimits(ctx, c.Limits.Ulimits)
	}
	c.Env = e.defaults.Env(c.Env)
	c.Networking.Ports = e.resolvePorts(ctx, c.Networking)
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
		gateway, err := e.api.gatewayOf(ctx, networks[0].Network)
		if err != nil {
			return nil, err
		}
		if gateway != "" {
			s.DNSServers = append([]string{gateway}, s.DNSServers...)
		}
	}
	return s, e.createSources(ctx, c.Mounts)
}

// completeUlimits adds the most processes and files that the host allows. Given any limit, Podman 4
// forgets those in containers.conf, and asks for more than an engine in a CI container may grant.
func (e *engine) completeUlimits(ctx context.Context, given []runners.Ulimit) []runners.Ulimit {
	// Where these cannot be read, Podman's own values stay.
	limits, _ := e.host.ReadFile(ctx, "/proc/self/limits")
	pidMax, _ := e.host.ReadFile(ctx, "/proc/sys/kernel/pid_max")
	var processes, files, hard int64
	_, _ = fmt.Sscan(string(pidMax), &processes)
	for line := range strings.Lines(string(limits)) {
		if _, err := fmt.Sscanf(line, "Max processes %s %d", new(string), &hard); err == nil {
			processes = min(processes, hard)
		}
		_, _ = fmt.Sscanf(line, "Max open files %s %d", new(string), &files)
	}
	for _, limit := range []runners.Ulimit{{Name: "nproc", Soft: processes, Hard: processes}, {Name: "nofile", Soft: files, Hard: files}} {
		if limit.Hard > 0 && !slices.ContainsFunc(given, func(u runners.Ulimit) bool { return u.Name == limit.Name }) {
			given = append(slices.Clip(given), limit)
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
