package engine

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/event"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Restore is [Engine.Up] from a snapshot. A damaged one is refused before anything is created.
func (e *Engine) Restore(ctx context.Context, id string, options Options) (event.Result, error) {
	manifest, err := e.manifest(id)
	if err == nil {
		err = e.snapshots().Verify(manifest)
	}
	if err != nil {
		return event.Result{}, err
	}
	var p *plan.Plan
	err = e.snapshots().ReadPart(manifest.ID, planPart, func(r io.Reader) error {
		stored, err := io.ReadAll(r)
		if err == nil {
			p, err = plan.Decode(stored)
		}
		return err
	})
	if err != nil {
		return event.Result{}, err
	}
	p.Operations = slices.DeleteFunc(p.Operations, func(op plan.Operation) bool { return op.Stage == plan.Validate })
	s := e.newSandbox(state.NewID(), p, options)
	if err := s.admit(ctx); err != nil {
		return event.Result{}, err
	}
	s.origin = &restored{manifest: manifest, done: settledBy(p, manifest), filled: map[string]bool{}}
	return s.run(ctx, passed)
}

// restored is the origin of a sandbox that starts from a snapshot.
type restored struct {
	manifest snapshot.Manifest
	// done holds the operations whose work the snapshot has in it.
	done map[string]bool

	filling sync.Mutex
	filled  map[string]bool
}

func (o *restored) holds(op plan.Operation) bool { return o.done[op.ID] }

func (o *restored) workspace(ctx context.Context, s *sandbox) (w *workspace.Workspace, err error) {
	err = s.snapshots().ReadPart(o.manifest.ID, workspacePart, func(r io.Reader) (err error) {
		w, err = s.workspaces.Restore(ctx, s.id, r)
		return err
	})
	return w, err
}

func (o *restored) fillVolumes(ctx context.Context, s *sandbox, container runners.Container) error {
	o.filling.Lock()
	defer o.filling.Unlock()
	for _, op := range s.plan.Operations {
		if op.Volume == nil || o.filled[op.ID] || !o.manifest.Has(volumePart(op)) || !mountsVolume(container, s.named(op.Volume.Name)) {
			continue
		}
		err := s.snapshots().ReadPart(o.manifest.ID, volumePart(op), func(r io.Reader) error {
			return s.stack.FillVolume(ctx, s.named(op.Volume.Name), container.Image, r)
		})
		if err != nil {
			return err
		}
		o.filled[op.ID] = true
	}
	return nil
}

// settledBy returns the provision steps and jobs that must not run again, as a second
// seeding would double the rows. Those run that fill only services with no saved volume.
func settledBy(p *plan.Plan, manifest snapshot.Manifest) map[string]bool {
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
