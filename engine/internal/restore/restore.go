// Package restore saves a sandbox as a snapshot, and starts new sandboxes from one.
package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// The parts of a snapshot.
const (
	planPart      = "plan.json"
	workspacePart = "workspace.tar"
	volumePrefix  = "volume-"
	volumeSuffix  = ".tar"
)

func volumePart(op plan.Operation) string { return volumePrefix + op.Name + volumeSuffix }

// Volumes names those that a snapshot holds.
func Volumes(manifest snapshot.Manifest) []string {
	names := []string{}
	for _, part := range manifest.Parts {
		if name, ok := strings.CutPrefix(part.Name, volumePrefix); ok {
			names = append(names, strings.TrimSuffix(name, volumeSuffix))
		}
	}
	return names
}

// Save stores a sandbox's workspace and named volumes. Its containers are paused meanwhile.
func Save(ctx context.Context, s *session.Session, store snapshot.Store) (snapshot.Manifest, error) {
	volumes := s.Sandbox.Capabilities().Volumes
	if volumes == nil && s.Plan.NeedsContainers() {
		return snapshot.Manifest{}, fmt.Errorf("the runner %s cannot save volumes", s.Plan.Runner.Name)
	}
	return store.Create(snapshot.Manifest{Sandbox: s.ID, Profile: s.Plan.Profile, Dir: s.Plan.Dir}, func(add snapshot.AddPart) error {
		if volumes == nil {
			return saveParts(ctx, s, add)
		}
		return volumes.Frozen(ctx, func() error { return saveParts(ctx, s, add) })
	})
}

func saveParts(ctx context.Context, s *session.Session, add snapshot.AddPart) error {
	if err := s.Files.FetchAll(ctx); err != nil {
		return err
	}
	if err := add(workspacePart, func(w io.Writer) error { return s.Files.Local().Archive(ctx, w) }); err != nil {
		return err
	}
	for _, op := range s.Plan.Of(plan.KindVolume) {
		image, used := imageMounting(s.Plan, *op.Volume)
		if !used {
			continue
		}
		images := append([]string{s.Named(image)}, s.Images()...)
		save := func(w io.Writer) error {
			return s.Sandbox.Capabilities().Volumes.Save(ctx, s.Named(op.Volume.Name), images, w)
		}
		if err := add(volumePart(op), save); err != nil {
			return err
		}
	}
	return add(planPart, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.Plan.Plan) })
}

// imageMounting returns the image of a service that mounts a volume, if that is one whose contents belong to the sandbox.
func imageMounting(p *index.Plan, volume plan.Volume) (string, bool) {
	if volume.External || volume.Options["device"] != "" {
		return "", false
	}
	for _, op := range p.Of(plan.KindCreate) {
		if mountsVolume(op.Create.Container, volume.Name) {
			return op.Create.Container.Image, true
		}
	}
	return "", false
}

func mountsVolume(container runners.Container, name string) bool {
	return slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return m.Type == runners.MountVolume && m.Source == name })
}

// Open verifies a snapshot, and returns the plan and the hooks with which one run provisions a sandbox from it.
func Open(store snapshot.Store, manifest snapshot.Manifest) (*plan.Plan, execute.Hooks, error) {
	if err := store.Verify(manifest); err != nil {
		return nil, execute.Hooks{}, err
	}
	var p *plan.Plan
	err := store.ReadPart(manifest.ID, planPart, func(r io.Reader) error {
		stored, err := io.ReadAll(r)
		if err == nil {
			p, err = plan.Decode(stored)
		}
		return err
	})
	if err != nil {
		return nil, execute.Hooks{}, err
	}
	p.Operations = slices.DeleteFunc(p.Operations, func(op plan.Operation) bool { return op.Stage == plan.Validate })
	from := &source{store: store, manifest: manifest, done: doneIn(p, manifest), filled: map[string]bool{}}
	return p, execute.Hooks{Before: from.before}, nil
}

// source gives a new sandbox the contents of a snapshot.
type source struct {
	store    snapshot.Store
	manifest snapshot.Manifest
	// done holds the operations whose work the snapshot has in it.
	done map[string]bool

	filling sync.Mutex
	filled  map[string]bool
}

func (from *source) before(ctx context.Context, s *session.Session, op plan.Operation) (done bool, err error) {
	switch op.Kind {
	case plan.KindWorkspace:
		err = from.store.ReadPart(from.manifest.ID, workspacePart, func(r io.Reader) error { return s.Files.Restore(ctx, r) })
	case plan.KindCreate:
		err = from.fillVolumes(ctx, s, op.Create.Container)
	}
	return from.done[op.ID], err
}

// fillVolumes fills those that a planned container is the first to mount.
func (from *source) fillVolumes(ctx context.Context, s *session.Session, container runners.Container) error {
	from.filling.Lock()
	defer from.filling.Unlock()
	for _, op := range s.Plan.Of(plan.KindVolume) {
		if from.filled[op.ID] || !from.manifest.Has(volumePart(op)) || !mountsVolume(container, op.Volume.Name) {
			continue
		}
		err := from.store.ReadPart(from.manifest.ID, volumePart(op), func(r io.Reader) error {
			return s.Sandbox.Capabilities().Volumes.Fill(ctx, s.Named(op.Volume.Name), s.Named(container.Image), r)
		})
		if err != nil {
			return err
		}
		from.filled[op.ID] = true
	}
	return nil
}

// doneIn returns the provision steps and jobs that must not run again, as a second
// seeding would double the rows. Those run that fill only services with no saved volume.
func doneIn(p *plan.Plan, manifest snapshot.Manifest) map[string]bool {
	// Whether an operation depends on a saved volume, and on a running service or process.
	saved, live, done := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, op := range p.Operations {
		saved[op.ID], live[op.ID] = op.Volume != nil && manifest.Has(volumePart(op)), op.Ready != nil
		for _, need := range op.Needs {
			saved[op.ID], live[op.ID] = saved[op.ID] || saved[need], live[op.ID] || live[need]
		}
		switch {
		case op.Stage == plan.Provision && op.Step != nil:
			done[op.ID] = saved[op.ID] || !live[op.ID]
		case op.Ready != nil && op.Ready.Job && op.Ready.Process == "" && saved[op.ID]:
			done[op.ID] = true
			for _, start := range p.Operations {
				if start.Start != nil && start.Start.Service == op.Name {
					done[start.ID] = true
				}
			}
		}
	}
	return done
}
