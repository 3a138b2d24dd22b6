// Package restore saves a sandbox as a snapshot, and starts new sandboxes from one.
package restore

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/execute"
	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/seed"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Open verifies a snapshot, and returns the plan and the hooks with which one run provisions a sandbox from it.
func Open(store snapshot.Store, manifest snapshot.Manifest) (*plan.Plan, execute.Hooks, error) {
	if err := store.Verify(manifest); err != nil {
		return nil, execute.Hooks{}, err
	}
	var p *plan.Plan
	err := store.ReadPart(manifest, planPart, func(r io.Reader) error {
		stored, err := io.ReadAll(r)
		if err == nil {
			p, err = plan.Decode(stored)
		}
		return err
	})
	if err != nil {
		return nil, execute.Hooks{}, err
	}
	if manifest.Places == nil { // as the first release wrote it
		for _, op := range p.Operations {
			if op.Volume != nil && manifest.Has(volumePlace(op).Part) {
				manifest.Places = append(manifest.Places, volumePlace(op))
			}
		}
	}
	p.Operations = slices.DeleteFunc(p.Operations, func(op plan.Operation) bool { return op.Stage == plan.Validate })
	awaitWorkspace(p)
	from := &source{store: store, manifest: manifest}
	return p, execute.Hooks{Before: from.before}, nil
}

// awaitWorkspace makes all that could read the data wait for the workspace, with which it comes.
func awaitWorkspace(p *plan.Plan) {
	const id = string(plan.KindWorkspace)
	for i := range p.Operations {
		if op := &p.Operations[i]; (op.Create != nil || op.Step != nil && op.Stage == plan.Provision) && !slices.Contains(op.Needs, id) {
			op.Needs = append(op.Needs, id)
		}
	}
}

// source gives a new sandbox the contents of a snapshot.
type source struct {
	store    snapshot.Store
	manifest snapshot.Manifest

	mu sync.Mutex
	// done holds the operations whose work the snapshot has in it.
	done map[string]bool
}

func (from *source) before(ctx context.Context, s *session.Session, op plan.Operation) (done bool, err error) {
	switch {
	case op.Kind == plan.KindWorkspace:
		return true, from.fill(ctx, s)
	case op.Seed != nil:
		return true, nil
	case op.Volume != nil:
		return from.holds(op.Volume.Name), nil // it is made as a clone
	}
	from.mu.Lock()
	defer from.mu.Unlock()
	return from.done[op.ID], nil
}

func (from *source) holds(volume string) bool {
	return slices.ContainsFunc(from.manifest.Places, snapshot.Place{Volume: volume}.Is)
}

func (from *source) fill(ctx context.Context, s *session.Session) error {
	err := from.store.ReadPart(from.manifest, workspacePart, func(r io.Reader) error { return s.Files.Restore(ctx, r) })
	if err != nil {
		return err
	}
	if err := s.Files.Push(ctx); err != nil {
		return err
	}
	if len(from.manifest.Places) > 0 {
		if err := from.clone(ctx, s); err != nil {
			return err
		}
	}
	if err := seed.Inherit(s, from.manifest.Places); err != nil {
		return err
	}
	done := from.doneIn(ctx, s)
	from.mu.Lock()
	defer from.mu.Unlock()
	from.done = done
	return nil
}

func (from *source) clone(ctx context.Context, s *session.Session) error {
	data, err := saved.Of(s)
	if err != nil {
		return err
	}
	if _, err = data.Clone(ctx, from.manifest); !errors.Is(err, saved.ErrGone) && !errors.Is(err, runners.ErrDamaged) {
		return err
	}
	if _, err := data.Import(ctx, from.manifest.ID, from.store, from.manifest); err != nil {
		return err
	}
	defer data.Trim(ctx)
	_, err = data.Clone(ctx, from.manifest)
	return err
}

// doneIn returns the provision steps and jobs that must not run again, as a second
// seeding would double the rows. Those run that fill only services with no saved data.
func (from *source) doneIn(ctx context.Context, s *session.Session) map[string]bool {
	closed := closedFolders(ctx, s)
	// Whether an operation depends on saved data, and on a running service or process.
	kept, live, done := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, op := range s.Plan.Operations {
		kept[op.ID], live[op.ID] = op.Volume != nil && from.holds(op.Volume.Name), op.Ready != nil
		if op.Create != nil {
			standsIn := func(place snapshot.Place) bool { return saved.StandsInFor(place.Volume, op.Name) }
			kept[op.ID] = slices.ContainsFunc(from.manifest.Places, standsIn) || keepsDataInWorkspace(ctx, s, op.Create.Container, closed)
		}
		for _, need := range op.Needs {
			kept[op.ID], live[op.ID] = kept[op.ID] || kept[need], live[op.ID] || live[need]
		}
		switch {
		case op.Stage == plan.Provision && op.Step != nil:
			done[op.ID] = kept[op.ID] || !live[op.ID]
		case op.Ready != nil && op.Ready.Job && op.Ready.Process == "" && kept[op.ID]:
			done[op.ID] = true
			for _, start := range s.Plan.Of(plan.KindStart) {
				if start.Start.Service == op.Name {
					done[start.ID] = true
				}
			}
		}
	}
	return done
}

// keepsDataInWorkspace reports whether a container has written to a folder that it binds. With an anonymous
// volume beside it, that is more likely to hold its data, and the folder something else, such as logs.
func keepsDataInWorkspace(ctx context.Context, s *session.Session, container runners.Container, closed func(folder string) bool) bool {
	folders := saved.Writable(s.Plan, container)
	if !slices.ContainsFunc(folders, s.Files.Local().WrittenTo) && !slices.ContainsFunc(folders, closed) {
		return false
	}
	var image runners.Image
	for _, op := range s.Plan.Of(plan.KindPull) {
		if op.Pull.Image == container.Image {
			// The pull reports one that cannot be had.
			image, _ = s.Sandbox.Image(ctx, runners.ImageRequest{Ref: container.Image, Platform: op.Pull.Platform, Policy: op.Pull.Policy})
		}
	}
	return len(saved.Anonymous(container, image)) == 0
}

// closedFolders brings the sandbox's files here, and returns a test for the folders in which some cannot be read.
func closedFolders(ctx context.Context, s *session.Session) func(folder string) bool {
	names, _ := s.Files.Unreadable(ctx, func(string, bool) bool { return true }) // the local copy is then all that is known
	return func(folder string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return pathutil.Within(name, folder) })
	}
}
