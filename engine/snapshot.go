package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// The parts of a snapshot, besides its volumes.
const (
	planPart      = "plan.json"
	workspacePart = "workspace.tar"
)

// ErrUnknownSnapshot means that an id names no snapshot, or more than one.
var ErrUnknownSnapshot = snapshot.ErrUnknown

// DamagedSnapshotError says that a snapshot is not as it was written.
type DamagedSnapshotError = snapshot.DamagedError

// Snapshot is a sandbox's workspace and named volumes at one moment.
type Snapshot struct {
	ID        string    `json:"snapshot_id"`
	Sandbox   string    `json:"sandbox_id"`
	Profile   string    `json:"profile"`
	Dir       string    `json:"dir"`
	CreatedAt time.Time `json:"created_at"`
	Volumes   []string  `json:"volumes"`
	Bytes     int64     `json:"bytes"`
}

func describeSnapshot(m snapshot.Manifest) Snapshot {
	described := Snapshot{ID: m.ID, Sandbox: m.Sandbox, Profile: m.Profile, Dir: m.Dir, CreatedAt: m.CreatedAt, Volumes: []string{}}
	for _, part := range m.Parts {
		described.Bytes += part.Size
		if name, ok := strings.CutPrefix(part.Name, "volume-"); ok {
			described.Volumes = append(described.Volumes, strings.TrimSuffix(name, ".tar"))
		}
	}
	return described
}

func volumePart(op plan.Operation) string { return "volume-" + op.Name + ".tar" }

func (e *Engine) snapshots() snapshot.Store {
	return snapshot.Store{Root: filepath.Join(e.config.StateDir, "snapshots")}
}

// Snapshot saves a kept sandbox's workspace and named volumes. Its containers are paused meanwhile.
func (e *Engine) Snapshot(ctx context.Context, id string) (Snapshot, error) {
	var manifest snapshot.Manifest
	err := e.withWorkspace(ctx, id, "be snapshot", func(s *sandbox) (err error) {
		if needsEngine(s.plan) && s.stack.Engine == nil {
			return errors.Join(errors.New("the sandbox's volumes are out of reach"), s.reconnect(ctx))
		}
		manifest, err = e.snapshots().Create(snapshot.Manifest{Sandbox: s.id, Profile: s.plan.Profile, Dir: s.plan.Dir}, func(add snapshot.AddPart) error {
			return s.stack.Frozen(ctx, func() error { return s.saveParts(ctx, add) })
		})
		return err
	})
	return describeSnapshot(manifest), err
}

func (s *sandbox) saveParts(ctx context.Context, add snapshot.AddPart) error {
	// Again, now that nothing writes.
	if err := s.settleWorkspace(ctx); err != nil {
		return err
	}
	if err := add(workspacePart, func(w io.Writer) error { return s.workspace.Archive(ctx, w) }); err != nil {
		return err
	}
	for _, op := range s.plan.Operations {
		image, used := imageMounting(s.plan, op)
		if !used {
			continue
		}
		images := append([]string{s.named(image)}, s.images()...)
		err := add(volumePart(op), func(w io.Writer) error { return s.stack.SaveVolume(ctx, s.named(op.Volume.Name), images, w) })
		if err != nil {
			return err
		}
	}
	return add(planPart, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.plan) })
}

// imageMounting returns the image of a service that mounts the volume of an
// operation, if that is one whose contents belong to the sandbox.
func imageMounting(p *plan.Plan, volume plan.Operation) (string, bool) {
	if volume.Volume == nil || volume.Volume.External || volume.Volume.Options["device"] != "" {
		return "", false
	}
	for _, op := range p.Operations {
		if op.Create != nil && mountsVolume(op.Create.Container, volume.Volume.Name) {
			return op.Create.Container.Image, true
		}
	}
	return "", false
}

func mountsVolume(container runners.Container, name string) bool {
	return slices.ContainsFunc(container.Mounts, func(m runners.Mount) bool { return m.Type == runners.MountVolume && m.Source == name })
}

// Snapshots returns the snapshots, oldest first. It returns all that it could
// read even with an error, which names the others.
func (e *Engine) Snapshots() ([]Snapshot, error) {
	ids, err := e.snapshots().IDs()
	found := []Snapshot{}
	for _, id := range ids {
		if manifest, readErr := e.snapshots().Read(id); readErr != nil {
			err = errors.Join(err, readErr)
		} else {
			found = append(found, describeSnapshot(manifest))
		}
	}
	slices.SortFunc(found, func(a, b Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return found, err
}

// FindSnapshot returns one snapshot.
func (e *Engine) FindSnapshot(id string) (Snapshot, error) {
	manifest, err := e.manifest(id)
	return describeSnapshot(manifest), err
}

func (e *Engine) manifest(prefix string) (snapshot.Manifest, error) {
	id, err := e.snapshots().Resolve(prefix)
	if err != nil {
		return snapshot.Manifest{}, err
	}
	return e.snapshots().Read(id)
}

// RemoveSnapshot deletes a snapshot, damaged or not.
func (e *Engine) RemoveSnapshot(id string) error {
	id, err := e.snapshots().Resolve(id)
	if err != nil {
		return err
	}
	return e.snapshots().Remove(id)
}
