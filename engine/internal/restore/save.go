package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/seed"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
)

// The parts of a snapshot.
const (
	planPart      = "plan.json"
	workspacePart = "workspace.tar"
	volumePrefix  = "volume-"
	volumeSuffix  = ".tar"
)

func volumePlace(op plan.Operation) snapshot.Place {
	return snapshot.Place{Volume: op.Volume.Name, Part: volumePrefix + op.Name + volumeSuffix}
}

// Volumes names the volumes that a snapshot holds.
func Volumes(manifest snapshot.Manifest) []string {
	names := []string{}
	for _, part := range manifest.Parts {
		if name, ok := strings.CutPrefix(part.Name, volumePrefix); ok {
			names = append(names, strings.TrimSuffix(name, volumeSuffix))
		}
	}
	return names
}

// Save stores a sandbox's workspace and named volumes. Its containers are paused meanwhile, and nothing of it changes.
func Save(ctx context.Context, s *session.Session, store snapshot.Store) (snapshot.Manifest, error) {
	manifest := snapshot.Manifest{Sandbox: s.ID, Profile: s.Plan.Profile, Dir: s.Plan.Dir, Places: placesOf(s)}
	return store.Create(manifest, func(draft *snapshot.Draft) error {
		if err := draft.Add(planPart, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.Plan.Plan) }); err != nil {
			return err
		}
		if !s.Plan.NeedsContainers() {
			return saveWorkspace(ctx, s, draft)
		}
		return saveFrozen(ctx, s, draft)
	})
}

func saveFrozen(ctx context.Context, s *session.Session, draft *snapshot.Draft) error {
	data, err := saved.Of(s)
	if err != nil {
		return err
	}
	frozen := func(copyPlaces func() error) error {
		return s.Sandbox.Capabilities().Volumes.Frozen(ctx, func() error {
			if err := saveWorkspace(ctx, s, draft); err != nil {
				return err
			}
			return copyPlaces()
		})
	}
	if len(draft.Manifest.Places) == 0 {
		return frozen(func() error { return nil })
	}
	base, err := data.Save(ctx, draft, frozen)
	if err != nil {
		return err
	}
	data.Trim(ctx)
	return data.Export(ctx, base, draft)
}

func saveWorkspace(ctx context.Context, s *session.Session, draft *snapshot.Draft) error {
	if err := s.Files.PullReadable(ctx); err != nil {
		return err
	}
	folders := snapshot.Folders(draft.Manifest.Places)
	return draft.Add(workspacePart, func(w io.Writer) error { return s.Files.Local().Archive(ctx, w, folders...) })
}

// placesOf returns the volumes that services mount, and the folders in which containers have left files of their own.
func placesOf(s *session.Session) (places []snapshot.Place) {
	for _, op := range saved.VolumesOf(s.Plan, s.Plan.Of(plan.KindCreate)) {
		places = append(places, volumePlace(op))
	}
	for i, place := range seed.StandIns(s) {
		places = append(places, snapshot.Place{Volume: place.Volume, Part: fmt.Sprintf("anonymous-%d.tar", i+1)})
	}
	var folders []string
	for _, op := range s.Plan.Operations {
		for _, create := range op.Creates() {
			folders = append(folders, saved.Writable(s.Plan, create.Container)...)
		}
	}
	if s.Plan.Shell != nil {
		folders = append(folders, saved.Writable(s.Plan, s.Plan.Shell.Container)...)
	}
	local := s.Files.Local()
	folders = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(folders))), func(folder string) bool {
		if !s.Host().Remote && !s.Files.Carried() {
			return !local.ArchiveLoses(folder)
		}
		// The local copy of a remote or carried workspace tells nothing of owners, and may lack what it could not read.
		info, err := os.Lstat(filepath.Join(local.Dir(), folder))
		return err == nil && !info.IsDir()
	})
	for i, folder := range saved.Topmost(folders) {
		places = append(places, snapshot.Place{Folder: folder, Part: fmt.Sprintf("folder-%d.tar", i+1)})
	}
	return places
}
