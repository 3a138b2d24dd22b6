// Package saved saves a sandbox's volumes and folders, and clones them, for snapshots and seeds alike.
//
// An entry is a [snapshot.Manifest] in a local store. Its data is a [runners.Base] in the engine, which is what gets
// cloned, and may also be archives among the entry's parts, from which a base is made where there is none.
package saved

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/internal/symbol"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// MaxAge is how long a seed is used, and an engine keeps a base.
const MaxAge = 7 * 24 * time.Hour

// ErrGone means that the engine has no base of an entry, and that there are no archives to make one from.
var ErrGone = errors.New("the engine no longer has the saved data")

// Snapshots returns the snapshots of a state folder.
func Snapshots(dir string) snapshot.Store {
	return snapshot.Store{Root: filepath.Join(dir, "snapshots")}
}

// Seeds returns the seeds of a state folder or a cache folder.
func Seeds(dir string) snapshot.Store { return snapshot.Store{Root: filepath.Join(dir, "seeds")} }

// RemoveDrafts deletes the snapshots and seeds that killed programs had begun.
func RemoveDrafts(env *session.Env) {
	Snapshots(env.Store.Root).RemoveDrafts()
	Seeds(env.Store.Root).RemoveDrafts()
}

func ownerOf(env *session.Env) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(env.Store.Root)))[:16]
}

// Method returns how a base is cloned for this caller.
func Method(env *session.Env, base runners.Base) runners.CloneMethod {
	if base.Method == runners.CloneByOverlay && noOverlay(env) {
		return runners.CloneByCopy
	}
	return base.Method
}

func noOverlay(env *session.Env) bool {
	method, _ := env.Caller.Lookup("CUEBOX_CLONE")
	return method == string(runners.CloneByCopy)
}

// Data saves and clones the volumes and folders of one open sandbox.
type Data struct {
	session *session.Session
	store   runners.VolumeStore
}

// Of fails if the sandbox's runner cannot save volumes.
func Of(s *session.Session) (Data, error) {
	store := s.Sandbox.Capabilities().Volumes
	if store == nil {
		return Data{}, fmt.Errorf("the runner %s cannot save volumes", s.Plan.Runner.Name)
	}
	return Data{s, store}, nil
}

// Save copies the draft's places into a base. around is as for [runners.VolumeStore.Save].
func (d Data) Save(ctx context.Context, draft *snapshot.Draft, around func(copyAll func() error) error) (runners.Base, error) {
	base, err := d.store.Save(ctx, d.newBase(draft.Manifest), d.places(draft.Manifest.Places), around)
	d.Locate(draft, base)
	return base, err
}

// Locate notes in a draft where its base is.
func (d Data) Locate(draft *snapshot.Draft, base runners.Base) {
	record := d.session.Handle.Record()
	draft.Manifest.Runner, draft.Manifest.Engine, draft.Manifest.BaseBytes = record.Runner, record.Locator, base.Bytes
}

func (d Data) newBase(entry snapshot.Manifest) runners.Base {
	return runners.Base{Entry: entry.ID, Owner: ownerOf(d.session.Env), Places: len(entry.Places), Expires: time.Now().UTC().Add(MaxAge)}
}

// Export adds the archives of a base to a draft with the same places.
func (d Data) Export(ctx context.Context, base runners.Base, draft *snapshot.Draft) error {
	places := draft.Manifest.Places
	return d.store.Export(ctx, base, d.helper(places), func(i int, write func(io.Writer) error) error { return draft.Add(places[i].Part, write) })
}

// Import makes a base for the entry called id, from the archives of an entry in a store.
func (d Data) Import(ctx context.Context, id string, store snapshot.Store, entry snapshot.Manifest) (runners.Base, error) {
	base := d.newBase(entry)
	base.Entry = id
	return d.store.Import(ctx, base, d.helper(entry.Places), func(i int, read func(io.Reader) error) error {
		return store.ReadPart(entry, entry.Places[i].Part, read)
	})
}

// Clone gives the sandbox the data of an entry, from a base that the engine has. No container may mount its volumes.
// It returns [ErrGone] or [runners.ErrDamaged] if there is no sound one.
func (d Data) Clone(ctx context.Context, entry snapshot.Manifest) (runners.Base, error) {
	bases, err := d.store.Bases(ctx)
	if err != nil {
		return runners.Base{}, err
	}
	err = ErrGone
	for _, base := range BasesOf(d.session.Env, bases, entry) {
		if err = d.store.Clone(ctx, base, d.places(entry.Places)); !errors.Is(err, runners.ErrDamaged) {
			return base, err
		}
		_ = d.store.RemoveBase(ctx, base) // one that others use goes when it expires
	}
	return runners.Base{}, err
}

// Pin keeps an entry's base from being removed, as a clone would.
func (d Data) Pin(ctx context.Context, entry snapshot.Manifest, base runners.Base) error {
	return d.store.Clone(ctx, base, runners.Places{Helper: d.helper(entry.Places)})
}

// BasesOf picks the bases that hold an entry of this state folder.
func BasesOf(env *session.Env, bases []runners.Base, entry snapshot.Manifest) []runners.Base {
	owner := ownerOf(env)
	return slices.DeleteFunc(slices.Clone(bases), func(base runners.Base) bool { return base.Entry != entry.ID || base.Owner != owner })
}

// Empty gives the sandbox new volumes and empty folders, and lets go of the base that it had clones of.
func (d Data) Empty(ctx context.Context, places []snapshot.Place) error {
	return d.store.Clone(ctx, runners.Base{}, d.places(places))
}

// Trim removes from the sandbox's engine what has expired or is beyond the bounds. A failure costs only space.
func (d Data) Trim(ctx context.Context) {
	record := d.session.Handle.Record()
	_, _ = Sweep{Cutoff: time.Now().Add(-MaxAge)}.engine(ctx, d.session.Env, engine{record.Runner, record.Locator}, d.store)
}

func (d Data) places(list []snapshot.Place) runners.Places {
	s := d.session
	places := runners.Places{Workspace: s.Files.Top(), Helper: d.helper(list)}
	for _, place := range list {
		if place.Volume == "" {
			places.List = append(places.List, runners.Place{Folder: path.Join(filepath.ToSlash(s.Handle.Record().Workspace), place.Folder)})
		} else {
			places.List = append(places.List, runners.Place{Volume: Volume(s, place.Volume)})
		}
	}
	return places
}

// Volume returns the sandbox's volume of a planned name. One that the plan lacks stands in for an anonymous volume.
func Volume(s *session.Session, name string) runners.Volume {
	if planned := s.Plan.Volume(name); planned != nil {
		return symbol.Expand(planned.Volume, s.ContainerValues())
	}
	return runners.Volume{Name: s.Named(name), Labels: map[string]string{runners.Label: s.ID}}
}

// helper prefers images that the sandbox needs anyway, and among those the ones that use the data.
func (d Data) helper(places []snapshot.Place) runners.Helper {
	s := d.session
	helper := runners.Helper{NoOverlay: noOverlay(s.Env)}
	if named, _ := s.Env.Caller.Lookup("CUEBOX_HELPER_IMAGE"); named != "" {
		helper.Images = []runners.ImageRequest{{Ref: named, Policy: "missing"}}
		return helper
	}
	add := func(image runners.ImageRequest) {
		if image.Policy == "always" {
			image.Policy = "missing"
		}
		if !slices.ContainsFunc(helper.Images, func(other runners.ImageRequest) bool { return other.Ref == image.Ref }) {
			helper.Images = append(helper.Images, image)
		}
	}
	for _, usersOnly := range []bool{true, false} {
		for _, op := range s.Plan.Of(plan.KindPull) {
			if !usersOnly || d.usesData(op.Pull.Image, places) {
				add(runners.ImageRequest{Ref: s.Named(op.Pull.Image), Platform: op.Pull.Platform, Policy: op.Pull.Policy})
			}
		}
	}
	outside, _ := dockerfile.OutsideImages(s.Plan.Plan) // the checkout may be gone
	for _, image := range outside {
		image.Ref = s.Plan.Pinned(image.Ref)
		add(image)
	}
	for _, op := range s.Plan.Of(plan.KindBuild) {
		add(runners.ImageRequest{Ref: s.Named(op.Build.Tag), Policy: "never"})
	}
	add(runners.ImageRequest{Ref: "busybox", Policy: "missing"})
	return helper
}

func (d Data) usesData(image string, places []snapshot.Place) bool {
	return slices.ContainsFunc(d.session.Plan.Of(plan.KindCreate), func(op plan.Operation) bool {
		return op.Create.Container.Image == image && slices.ContainsFunc(places, func(place snapshot.Place) bool {
			return Mounts(op.Create.Container, place.Volume) || StandsInFor(place.Volume, op.Name)
		})
	})
}
