package memrunner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// Runner returns a new way to the place.
func (p *Place) Runner() runners.Runner { return runner{p} }

type runner struct{ place *Place }

func (runner) Traits() runners.Traits                           { return runners.Traits{Name: Name, Containers: true} }
func (runner) RemovalCommands(runners.Locator, string) []string { return nil }
func (runner) Close() error                                     { return nil }

func capabilities(containers bool) runners.Capabilities {
	offered := runners.Capabilities{Host: runners.HostInfo{OS: "linux", Env: []string{"PATH=/bin"}, Sh: "/bin/sh"}}
	if containers {
		offered.Engine = &runners.EngineInfo{
			Name: Name, Version: "1.0.0", Endpoint: Name + "://", PublishHost: loopback,
			Enforces: runners.Enforcement{Memory: true, CPUs: true, Pids: true},
		}
	}
	return offered
}

func nothing() error { return nil }

func (r runner) Probe(ctx context.Context, to runners.Connection) (runners.Capabilities, error) {
	return capabilities(to.Containers), r.place.call(ctx, "Probe", to.Host, nothing)
}

func (r runner) Open(ctx context.Context, to runners.Connection, identity runners.Identity) (runners.Sandbox, error) {
	if err := r.place.call(ctx, "Open", identity.ID, nothing); err != nil {
		return nil, err
	}
	return &sandbox{place: r.place, id: identity.ID, containers: to.Containers}, nil
}

func (r runner) Images(ctx context.Context, to runners.Connection) (runners.ImageStore, error) {
	if err := r.place.call(ctx, "Images", to.Host, nothing); err != nil {
		return nil, err
	}
	return imageStore(r), nil
}

type image struct {
	info    runners.Image
	command []string
	// owner is the sandbox that built it, if one did.
	owner string
}

// AddImage adds an image that runs command unless it is given another.
func (p *Place) AddImage(ref string, info runners.Image, command ...string) {
	p.change(func() { p.images[shortName(ref)] = newImage(ref, info, command) })
}

func newImage(ref string, info runners.Image, command []string) image {
	info.ID, info.Platform = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(ref))), "linux/amd64"
	info.Digests = []string{shortName(ref) + "@" + info.ID}
	return image{info: info, command: command}
}

func shortName(ref string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(ref, "docker.io/library/"), "@")
	return strings.TrimSuffix(name, ":latest")
}

func (p *Place) image(ref string) (image, error) {
	found, ok := p.images[shortName(ref)]
	if !ok {
		return found, fmt.Errorf("image %s: %w", ref, runners.ErrNotFound)
	}
	return found, nil
}

type imageStore struct{ place *Place }

func (s imageStore) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	var found image
	err := s.place.quick(ctx, "Image", request.Ref, func() (err error) {
		found, err = s.place.image(request.Ref)
		return err
	})
	return found.info, err
}

// Prune finds nothing, since no image outlasts the sandbox that built it.
func (s imageStore) Prune(ctx context.Context, _ time.Time, _ bool) (int, error) {
	return 0, s.place.call(ctx, "Prune", "", nothing)
}

var errNoContainers = fmt.Errorf("the sandbox was opened without containers: %w", errors.ErrUnsupported)
