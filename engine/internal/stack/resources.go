package stack

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Network creates a network, or checks that an external one exists.
func (s *Stack) Network(ctx context.Context, network plan.Network) error {
	if network.External {
		return s.requireExternal(ctx, runners.KindNetwork, network.Name)
	}
	create := func() error { return s.Engine.CreateNetwork(ctx, network.Network) }
	err := s.creating(network.Name, create)
	if !errors.Is(err, runners.ErrNoSubnet) {
		return err
	}
	// Docker's pools hold some thirty networks. The range set aside for
	// benchmarks holds 512 more, and is routed nowhere.
	for range 32 {
		slot := rand.IntN(512)
		network.Subnets = []runners.Subnet{{CIDR: fmt.Sprintf("198.%d.%d.0/24", 18+slot/256, slot%256)}}
		if err = s.creating(network.Name, create); !errors.Is(err, runners.ErrConflict) {
			break
		}
	}
	return err
}

// Volume creates a volume, or checks that an external one exists.
func (s *Stack) Volume(ctx context.Context, volume plan.Volume) error {
	if volume.External {
		return s.requireExternal(ctx, runners.KindVolume, volume.Name)
	}
	return s.creating(volume.Name, func() error { return s.Engine.CreateVolume(ctx, volume.Volume) })
}

func (s *Stack) requireExternal(ctx context.Context, kind runners.Kind, name string) error {
	existing, err := s.Engine.List(ctx, kind, "")
	if err != nil || slices.ContainsFunc(existing, func(r runners.Resource) bool { return r.Name == name || r.ID == name }) {
		return err
	}
	return fault.Newf("the external %s %s does not exist", kind, name).
		Fixf("Create it with `%s %s create %s`, or drop `external: true` to give each sandbox its own.", s.Engine.Info().Name, kind, name)
}

// Create creates a container, in place of any that this stack made under the same name.
func (s *Stack) Create(ctx context.Context, create plan.Create) error {
	container := create.Container
	if err := s.Discard(ctx, container.Name); err != nil {
		return err
	}
	err := s.creating(container.Name, func() error {
		_, err := s.Engine.CreateContainer(ctx, container)
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.created[container.Name] = container
	s.mu.Unlock()
	if len(create.Files) == 0 {
		return nil
	}
	archive, err := packFiles(create.Files)
	if err != nil {
		return err
	}
	return s.Engine.CopyTo(ctx, container.Name, "/", archive)
}

// Discard removes a container that this stack created. It leaves any other alone.
func (s *Stack) Discard(ctx context.Context, container string) error {
	if _, ours := s.definition(container); !ours {
		return nil
	}
	s.retire(container)
	if err := s.Engine.Remove(ctx, runners.Resource{Kind: runners.KindContainer, ID: container, Name: container}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.created, container)
	return nil
}

func (s *Stack) definition(container string) (runners.Container, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	definition, ok := s.created[container]
	return definition, ok
}

func packFiles(files []plan.File) (*bytes.Buffer, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range files {
		err := archive.WriteHeader(&tar.Header{
			Name: strings.TrimPrefix(file.Target, "/"), Size: int64(len(file.Content)),
			Mode: int64(file.Mode), Uid: file.UID, Gid: file.GID, ModTime: time.Now(),
		})
		if err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(file.Content)); err != nil {
			return nil, err
		}
	}
	return &packed, archive.Close()
}
