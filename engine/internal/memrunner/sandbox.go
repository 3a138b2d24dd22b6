package memrunner

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"

	"github.com/cuebox/cuebox/runners"
)

type sandbox struct {
	place      *Place
	id         string
	containers bool
}

type sharedKey struct {
	kind runners.Kind
	name string
}

// shared is a network or a volume.
type shared struct {
	owner    string
	resource runners.Resource
	files    files
	// base is the one that a volume is a clone of.
	base string
}

func (s *sandbox) Capabilities() runners.Capabilities {
	offered := capabilities(s.containers)
	offered.Finder = machine{s.place}
	if s.containers {
		offered.Volumes = volumes{s}
	}
	return offered
}

func (s *sandbox) Machine() runners.Machine { return machine{s.place} }

// Push uses dir in place.
func (s *sandbox) Push(ctx context.Context, dir string, _ ...string) (string, error) {
	return dir, s.place.call(ctx, "Push", dir, nothing)
}

func (s *sandbox) Pull(ctx context.Context, dir string) error {
	return s.place.call(ctx, "Pull", dir, nothing)
}

func (s *sandbox) Reclaim(ctx context.Context, foreign *runners.ForeignError, _ []string) error {
	if !s.containers {
		return foreign
	}
	return s.place.call(ctx, "Reclaim", foreign.Dir, nothing)
}

// ReadForeign has nothing to read, as all files are the user's own.
func (s *sandbox) ReadForeign(_ context.Context, foreign *runners.ForeignError, _ []string, _ runners.Visit) error {
	return foreign
}

// quick is [Place.quick] for what needs containers.
func (s *sandbox) quick(ctx context.Context, method, subject string, work func() error) error {
	if !s.containers {
		return errNoContainers
	}
	return s.place.quick(ctx, method, subject, work)
}

func (s *sandbox) Image(ctx context.Context, request runners.ImageRequest) (runners.Image, error) {
	if !s.containers {
		return runners.Image{}, errNoContainers
	}
	return imageStore{s.place}.Image(ctx, request)
}

// Build gives the last base a new name.
func (s *sandbox) Build(ctx context.Context, build runners.Build, source runners.BuildSource, log io.Writer) error {
	base := "busybox"
	if source != nil {
		if err := source.Pack(io.Discard); err != nil {
			return err
		}
		for _, ref := range source.Bases() {
			base = ref
		}
	}
	err := s.quick(ctx, "Build", build.Tag, func() error {
		from, err := s.place.image(base)
		if err == nil {
			built := newImage(build.Tag, from.info, from.command)
			built.owner = s.id
			s.place.images[shortName(build.Tag)] = built
		}
		return err
	})
	if err == nil {
		fmt.Fprintln(log, "built from", base)
	}
	return err
}

func (s *sandbox) Ensure(ctx context.Context, wanted runners.Shared) error {
	var resource runners.Resource
	if network := wanted.Network; network != nil {
		resource = runners.Resource{Kind: runners.KindNetwork, Name: network.Name, Labels: network.Labels}
		for _, subnet := range network.Subnets {
			resource.Subnets = append(resource.Subnets, subnet.CIDR)
		}
	} else {
		resource = runners.Resource{Kind: runners.KindVolume, Name: wanted.Volume.Name, Labels: wanted.Volume.Labels}
	}
	key := sharedKey{resource.Kind, resource.Name}
	return s.quick(ctx, "Ensure", key.name, func() error {
		switch exists := s.place.shared[key] != nil; {
		case wanted.External && !exists:
			return fmt.Errorf("the external %s %s: %w", key.kind, key.name, runners.ErrNotFound)
		case !wanted.External && exists:
			return fmt.Errorf("%s %s: %w", key.kind, key.name, runners.ErrConflict)
		case !exists:
			s.place.shared[key] = &shared{owner: s.id, resource: resource, files: files{}}
		}
		return nil
	})
}

func (s *sandbox) Create(ctx context.Context, workload runners.Workload) error {
	name := workload.Container.Name
	return s.quick(ctx, "Create", name, func() error {
		if s.place.containers[name] != nil {
			return fmt.Errorf("container %s: %w", name, runners.ErrConflict)
		}
		created, err := newContainer(s.place, s.id, workload.Container)
		if err != nil {
			return err
		}
		s.place.containers[name] = created
		return created.system.unpack(bytes.NewReader(workload.Archive))
	})
}

func (s *sandbox) Start(ctx context.Context, name string) (runners.Instance, error) {
	err := s.quick(ctx, "Start", name, func() error {
		c, err := s.place.container(name)
		if err != nil {
			return err
		}
		return c.start()
	})
	if err != nil {
		return nil, err
	}
	return instance{s.place, name}, nil
}

func (s *sandbox) Attach(name string) (runners.Instance, error) {
	if !s.containers {
		return nil, errNoContainers
	}
	return instance{s.place, name}, nil
}

func (s *sandbox) Remove(ctx context.Context, kind runners.Kind, name string) error {
	return s.quick(ctx, "Remove", name, func() error {
		if c := s.place.containers[name]; c != nil && kind == runners.KindContainer {
			c.remove()
		}
		delete(s.place.shared, sharedKey{kind, name})
		return nil
	})
}

func (s *sandbox) Neighbors(ctx context.Context, kind runners.Kind) (found []runners.Resource, err error) {
	if !s.containers {
		return nil, nil
	}
	err = s.quick(ctx, "Neighbors", string(kind), func() error {
		for name, c := range s.place.containers {
			if kind == runners.KindContainer {
				found = append(found, runners.Resource{Kind: kind, ID: name, Name: name, Labels: c.definition.Labels, Ports: c.published})
			}
		}
		for key, other := range s.place.shared {
			if key.kind == kind {
				found = append(found, other.resource)
			}
		}
		return nil
	})
	return found, err
}

func (s *sandbox) Destroy(ctx context.Context, cleanup runners.Cleanup) error {
	p := s.place
	return p.call(ctx, "Destroy", s.id, func() error {
		p.change(s.stopAll)
		if cleanup.Files != nil {
			if err := cleanup.Files(ctx); err != nil {
				return err
			}
		}
		if s.containers {
			p.change(func() {
				maps.DeleteFunc(p.shared, func(_ sharedKey, other *shared) bool { return other.owner == s.id })
				maps.DeleteFunc(p.images, func(_ string, built image) bool { return built.owner == s.id && cleanup.Built })
			})
		}
		return nil
	})
}

func (s *sandbox) stopAll() {
	for process, owner := range s.place.processes {
		if owner == s.id {
			process.Exit(killed)
			delete(s.place.processes, process)
		}
	}
	for _, c := range s.place.containers {
		if c.owner == s.id && s.containers {
			c.remove()
		}
	}
}
