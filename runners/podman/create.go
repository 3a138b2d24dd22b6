package podman

import (
	"cmp"
	"context"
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
