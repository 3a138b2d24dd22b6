package seed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// seedState is what a sandbox has of a seed. It is kept with the sandbox, for later rounds and other programs.
type seedState struct {
	// Entry is the seed that the data came from or went into; empty if there is none.
	Entry  string           `json:"entry,omitempty"`
	Places []snapshot.Place `json:"places,omitempty"`
	// Written holds the paths of the workspace that seeding changed.
	Written []string `json:"written,omitempty"`
}

func (s *Seeder) statePath() string {
	return filepath.Join(s.session.Env.Store.Scratch(s.session.ID), "seed.json")
}

func (s *Seeder) state() seedState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.current = &seedState{}
		if stored, err := os.ReadFile(s.statePath()); err == nil {
			_ = json.Unmarshal(stored, s.current) // without it, a reset provisions anew
		}
	}
	return *s.current
}

func (s *Seeder) updateState(change func(*seedState)) error {
	s.state()
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.current)
	stored, err := json.Marshal(s.current)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(s.statePath()), 0o700), state.WriteFile(s.statePath(), stored, false))
}

// blankFolders returns the folders that these containers can write to, and that hold nothing in dir. Such a one is for their data.
func blankFolders(p *index.Plan, creates []plan.Operation, dir string) (places []snapshot.Place) {
	var folders []string
	for _, op := range creates {
		for _, folder := range saved.Writable(p, op.Create.Container) {
			if pathutil.IsBlank(filepath.Join(dir, filepath.FromSlash(folder))) {
				folders = append(folders, folder)
			}
		}
	}
	for _, folder := range saved.Topmost(folders) {
		places = append(places, snapshot.Place{Folder: folder})
	}
	return places
}

// NameVolumes returns the container of a create operation. That of a seeded service has named volumes in place of its anonymous ones.
func (s *Seeder) NameVolumes(ctx context.Context, op plan.Operation) (plan.Create, error) {
	create, seed := *op.Create, s.session.Plan.Seed()
	if seed == nil || !slices.Contains(seed.Services, create.Service) || s.session.Sandbox.Capabilities().Volumes == nil {
		return create, nil
	}
	container := &create.Container
	image, err := s.imageOf(ctx, *container)
	if err != nil {
		return create, err
	}
	container.Mounts = slices.Clone(container.Mounts)
	for _, target := range saved.Anonymous(*container, image) {
		name := saved.StandIn(op.Name, target)
		if i := slices.IndexFunc(container.Mounts, func(m runners.Mount) bool { return path.Clean(m.Target) == target }); i >= 0 {
			container.Mounts[i].Source = name
		} else {
			container.Mounts = append(container.Mounts, runners.Mount{Type: runners.MountVolume, Source: name, Target: target})
		}
		if err := s.addStandIn(ctx, name); err != nil {
			return create, fmt.Errorf("make a volume for %s: %w", target, err)
		}
	}
	return create, nil
}

func (s *Seeder) imageOf(ctx context.Context, container runners.Container) (runners.Image, error) {
	return s.session.Sandbox.Image(ctx, runners.ImageRequest{Ref: s.session.Named(container.Image), Platform: container.Platform, Policy: "never"})
}

// addStandIn makes a volume one of the places, unless it is.
func (s *Seeder) addStandIn(ctx context.Context, name string) error {
	if slices.ContainsFunc(s.state().Places, snapshot.Place{Volume: name}.Is) {
		return nil
	}
	volume, sandbox := saved.Volume(s.session, name), s.session.Sandbox
	if err := sandbox.Remove(ctx, runners.KindVolume, volume.Name); err != nil {
		return err
	}
	if err := sandbox.Ensure(ctx, runners.Shared{Volume: &volume}); err != nil {
		return err
	}
	return s.updateState(func(h *seedState) { h.Places = append(h.Places, snapshot.Place{Volume: name}) })
}

// StandIns returns the volumes that a sandbox has in place of anonymous ones.
func StandIns(s *session.Session) []snapshot.Place {
	return standIns(s.Plan, New(s, false).state().Places)
}

// Inherit notes which of the places that a new sandbox was given are such volumes.
func Inherit(s *session.Session, places []snapshot.Place) error {
	return New(s, false).updateState(func(h *seedState) { h.Places = standIns(s.Plan, places) })
}

func standIns(p *index.Plan, places []snapshot.Place) []snapshot.Place {
	return slices.DeleteFunc(slices.Clone(places), func(place snapshot.Place) bool { return place.Volume == "" || p.Volume(place.Volume) != nil })
}
