package seed

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// ShouldSave reports whether there is data to save. It warns, and says no, if a seeded service has its data where that cannot be done.
func (s *Seeder) ShouldSave(ctx context.Context) bool {
	if s.earlier == nil {
		return false
	}
	for _, op := range seededCreates(s.session.Plan) {
		if err := s.checkSavable(ctx, op); err != nil {
			s.session.Events.Warnf("%s: the seeded data is not saved: %v", op.Pos, err)
			return false
		}
	}
	return true
}

func (s *Seeder) checkSavable(ctx context.Context, op plan.Operation) error {
	container := op.Create.Container
	image, err := s.imageOf(ctx, container)
	if err != nil {
		return err
	}
	for _, mount := range container.Mounts {
		isData := slices.ContainsFunc(image.Volumes, func(target string) bool { return path.Clean(target) == path.Clean(mount.Target) })
		_, inWorkspace := keyMaker{plan: s.session.Plan}.sourceOf(mount)
		if isData && !mount.ReadOnly && mount.Type != runners.MountVolume && !inWorkspace {
			return fmt.Errorf("%s has its data in %s, which is not a volume; give it one", op.Name, mount.Target)
		}
	}
	writable := saved.Writable(s.session.Plan, container)
	if !slices.ContainsFunc(s.state().Places, func(place snapshot.Place) bool {
		return saved.Mounts(container, place.Volume) || saved.StandsInFor(place.Volume, op.Name) || slices.Contains(writable, place.Folder)
	}) {
		return fmt.Errorf("%s has no volume; give it one for its data", op.Name)
	}
	return nil
}

// Save stores the data. The containers that have it must be stopped. Once they are removed, call switchToClones,
// even if the data could not be saved: the sandbox then goes on from clones, as a later run will.
func (s *Seeder) Save(ctx context.Context) (switchToClones func() error) {
	entry, base, err := s.store(ctx)
	if err != nil {
		if ctx.Err() == nil {
			s.session.Events.Warnf("the seeded data could not be saved: %v", err)
		}
		s.Release()
		return func() error { return context.Cause(ctx) }
	}
	s.earlier = nil
	s.exportToCache(ctx, entry, base)
	return func() error {
		// Until the sandbox has its clones, nothing keeps the base from being removed.
		defer s.data.Trim(ctx)
		defer s.Release()
		if err := s.updateState(func(h *seedState) { h.Entry, h.Places = entry.ID, entry.Places }); err != nil {
			return err
		}
		if saved.Method(s.session.Env, base) == runners.CloneByCopy {
			return s.data.Pin(ctx, entry, base) // a second copy would gain nothing
		}
		_, err := s.data.Clone(ctx, entry)
		return err
	}
}

func (s *Seeder) store(ctx context.Context) (entry snapshot.Manifest, base runners.Base, err error) {
	sess, files := s.session, s.tree()
	// A mount's missing source may have become a file.
	places := slices.DeleteFunc(slices.Clone(s.state().Places), func(place snapshot.Place) bool {
		info, err := os.Lstat(files.locate(place.Folder))
		return place.Folder != "" && err == nil && !info.IsDir()
	})
	for i := range places {
		places[i].Part = fmt.Sprintf("place-%d.tar.zst", i+1)
	}
	seeds := saved.Seeds(sess.Env.Store.Root)
	outdated := s.key.matching(seeds)
	entry = snapshot.Manifest{Sandbox: sess.ID, Profile: sess.Plan.Profile, Dir: sess.Plan.Dir, Places: places, Seed: s.key.seal(sess.Plan.Seed().Services)}
	entry, err = seeds.Create(entry, func(draft *snapshot.Draft) (err error) {
		if err := draft.Add(inputsPart, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.key.inputs) }); err != nil {
			return err
		}
		if err := s.storeWritten(ctx, draft, snapshot.Folders(places)); err != nil {
			return err
		}
		base, err = s.data.Save(ctx, draft, func(copyAll func() error) error { return copyAll() })
		draft.Manifest.CreatedAt = time.Now().UTC()
		return err
	})
	for _, old := range outdated {
		if err == nil && old.Engine == entry.Engine && saved.RemoveBases(ctx, sess.Env, old) {
			_ = seeds.Remove(old.ID) // or else it goes at the next sweep
		}
	}
	return entry, base, err
}

func (s *Seeder) storeWritten(ctx context.Context, draft *snapshot.Draft, folders []string) error {
	files := s.tree()
	unreadable, err := s.session.Files.Unreadable(ctx, func(name string, isDir bool) bool {
		return !files.omits(name, isDir) && !pathutil.Within(name, folders...)
	})
	if err != nil {
		return err
	}
	now, err := files.list(folders)
	if err != nil {
		return err
	}
	changed := now.changesSince(s.earlier)
	draft.Manifest.Seed.Files = len(changed) + len(unreadable)
	return cmp.Or(s.updateState(func(h *seedState) { h.Written = changed }), draft.Add(writtenPart, func(w io.Writer) error {
		return packer{session: s.session, tree: files, earlier: s.earlier, out: tar.NewWriter(w)}.pack(ctx, changed, unreadable)
	}))
}

// ErrLost means that the data which a sandbox started from can no longer be had.
var ErrLost = errors.New("the saved data is gone or damaged")

// Restore takes the sandbox back to its seed. No container may have that data.
func (s *Seeder) Restore(ctx context.Context) (err error) {
	if s.data, err = saved.Of(s.session); err != nil {
		return err
	}
	entry, err := saved.Seeds(s.session.Env.Store.Root).Read(s.state().Entry)
	if err == nil {
		_, err = s.adopt(ctx, entry)
	}
	if _, damaged := errors.AsType[*snapshot.DamagedError](err); damaged || errors.Is(err, saved.ErrGone) || errors.Is(err, runners.ErrDamaged) {
		return ErrLost
	}
	return err
}

// EmptiesFolders reports whether [Seeder.Empty] also takes away what steps may have written to the workspace.
func (s *Seeder) EmptiesFolders() bool {
	return len(s.dataFolders()) > 0 || len(s.state().Written) > 0
}

// dataFolders returns the folders that services write to, and that the checkout has nothing in.
func (s *Seeder) dataFolders() []snapshot.Place {
	p := s.session.Plan
	if s.tree().inPlace {
		return nil
	}
	return slices.DeleteFunc(blankFolders(p, p.Of(plan.KindCreate), p.Dir), func(place snapshot.Place) bool {
		info, err := os.Lstat(s.tree().locate(place.Folder))
		return err == nil && !info.IsDir()
	})
}

// Empty takes away all the sandbox's data, for it to be provisioned anew. It may have no containers.
func (s *Seeder) Empty(ctx context.Context) error {
	sess, last := s.session, s.state()
	places := s.dataFolders()
	for _, place := range last.Places {
		if !slices.ContainsFunc(places, place.Is) {
			places = append(places, place)
		}
	}
	for _, op := range sess.Plan.Of(plan.KindVolume) {
		if saved.IsPrivate(op.Volume) && !slices.ContainsFunc(last.Places, snapshot.Place{Volume: op.Volume.Name}.Is) {
			places = append(places, snapshot.Place{Volume: op.Volume.Name})
		}
	}
	if len(places) == 0 {
		return nil
	}
	var err error
	if s.data, err = saved.Of(sess); err != nil {
		return err
	}
	return cmp.Or(s.data.Empty(ctx, places), s.undoWrites(ctx, seedState{Written: last.Written}))
}
