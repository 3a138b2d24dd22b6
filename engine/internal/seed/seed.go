// Package seed carries out provision.seeded: it keys the data that provisioning leaves, finds it again, and saves it.
//
// It starts and stops nothing. The executor does that around its calls.
package seed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// The outcomes of a lookup.
const (
	Hit  = "hit"
	Miss = "miss"
)

// Finding is the outcome of a lookup, and why.
type Finding struct{ Outcome, Reason string }

// Seeder looks after the data of one sandbox for one round. Only [Seeder.NameVolumes] and [Seeder.Skips] may be called side by side.
type Seeder struct {
	session *session.Session
	// notBefore rules out the seeds up to that time. Those that others save after it are as fresh as this run's would be.
	notBefore time.Time

	// These are set by Find.
	data saved.Data
	key  key
	lock runners.Lock
	// earlier is the workspace before seeding. It is nil unless the data is yet to be saved.
	earlier listing

	mu sync.Mutex
	// current is read from the sandbox on first use.
	current *seedState
}

// New returns a seeder, which does nothing for a plan that has no seed. reseed makes it pass over the data that is saved by now.
func New(s *session.Session, reseed bool) *Seeder {
	seeder := &Seeder{session: s}
	if reseed {
		seeder.notBefore = time.Now()
	}
	return seeder
}

func (s *Seeder) tree() tree {
	return newTree(s.session.Env, s.session.Plan.Plan, s.session.Files.Local().Dir())
}

// Skips reports whether the sandbox's data has an operation's work in it.
func (s *Seeder) Skips(op plan.Operation) bool {
	seed := s.session.Plan.Seed()
	return seed != nil && slices.Contains(seed.Skipped, op.ID) && s.HasSeed()
}

// HasSeed reports whether the sandbox has saved data to go back to.
func (s *Seeder) HasSeed() bool { return s.session.Plan.Seed() != nil && s.state().Entry != "" }

// Find gives the sandbox clones of the saved data, if there is any. If not, others that look for the same wait
// until [Seeder.Release]. No container may have the seeded volumes. waiting is called if this run must wait.
func (s *Seeder) Find(ctx context.Context, waiting func()) (Finding, error) {
	var unsavable error
	if s.data, unsavable = saved.Of(s.session); unsavable != nil {
		return s.missWithoutSaving(unsavable)
	}
	last := s.state()
	if err := s.undoWrites(ctx, last); err != nil {
		return Finding{}, err
	}
	maker := keyMaker{env: s.session.Env, plan: s.session.Plan, secrets: s.session.Secrets, files: s.tree(), images: s.session.Sandbox, pulls: true}
	if s.key, unsavable = maker.key(ctx); unsavable != nil {
		if err := cmp.Or(context.Cause(ctx), s.startEmpty(ctx, last)); err != nil {
			return Finding{}, err
		}
		return s.missWithoutSaving(unsavable)
	}
	for _, glob := range s.key.unmatched {
		s.session.Events.Warnf("provision.seeded.sources: %s matches no file", glob)
	}
	search := &search{seeder: s}
	err := search.local(ctx)
	if err == nil && !search.found {
		s.lock, err = runners.AwaitLock(ctx, s.session.Sandbox.Machine(), s.lockName(), waiting)
		if err == nil {
			err = search.local(ctx) // the run that had the lock may have saved it
		}
		if err == nil {
			err = search.cached(ctx)
		}
	}
	if err != nil {
		return Finding{}, err
	}
	if search.found {
		s.exportToCache(ctx, search.entry, search.base)
		s.Release()
		return Finding{Hit, fmt.Sprintf("%s, and is cloned by %s", savedAt(search.entry), saved.Method(s.session.Env, search.base))}, nil
	}
	if err := s.startEmpty(ctx, last); err != nil {
		return Finding{}, err
	}
	s.earlier, err = s.tree().list(snapshot.Folders(s.state().Places))
	if !s.notBefore.IsZero() {
		return Finding{Miss, "--reseed asks for new data"}, err
	}
	return Finding{Miss, cmp.Or(search.rejected, s.key.whyMissed(s.session.Env, s.session.Plan))}, err
}

func (s *Seeder) missWithoutSaving(why error) (Finding, error) {
	s.session.Events.Warnf("the seeded data will not be saved: %v", why)
	return Finding{Miss, why.Error()}, nil
}

func (s *Seeder) lockName() string {
	record := s.session.Handle.Record()
	return "seed-" + digestOf(s.session.Env.Store.Root+record.Endpoint+s.key.inputs.digest())
}

func (s *Seeder) takeLock(ctx context.Context) (err error) {
	if s.lock == nil {
		s.lock, err = runners.AwaitLock(ctx, s.session.Sandbox.Machine(), s.lockName(), func() {})
	}
	return err
}

// Release unblocks the runs that wait for the same data. If the data was never saved, it notes
// which files seeding wrote, so that the next attempt in this sandbox can undo them.
func (s *Seeder) Release() {
	if s.earlier != nil {
		if now, err := s.tree().list(snapshot.Folders(s.state().Places)); err == nil {
			_ = s.updateState(func(h *seedState) { h.Written = now.changesSince(s.earlier) }) // a sandbox that cannot be written to has no next attempt
		}
		s.earlier = nil
	}
	if s.lock != nil {
		_ = s.lock.Close()
		s.lock = nil
	}
}

// undoWrites removes what an earlier seeding of this sandbox left in the workspace, which must not count as an input.
func (s *Seeder) undoWrites(ctx context.Context, last seedState) error {
	files := s.session.Files
	if folders := slices.DeleteFunc(slices.Clone(last.Places), func(place snapshot.Place) bool { return place.Folder == "" }); len(folders) > 0 {
		if err := s.data.Empty(ctx, folders); err != nil {
			return err
		}
	}
	if err := files.PullReadable(ctx); err != nil {
		return err
	}
	if len(last.Written) > 0 && !s.tree().inPlace {
		if err := s.rewrite(ctx, func() error { return s.tree().revert(last.Written) }); err != nil {
			return err
		}
	}
	return s.updateState(func(h *seedState) { h.Entry, h.Written = "", nil })
}

// rewrite changes the workspace, if need be after taking it back from the users of containers.
func (s *Seeder) rewrite(ctx context.Context, change func() error) error {
	files := s.session.Files
	err := change()
	if errors.Is(err, fs.ErrPermission) {
		err = cmp.Or(files.FetchAll(ctx), change())
	}
	if err != nil {
		return err
	}
	return files.Push(ctx)
}

// startEmpty decides which places are to be saved, and empties those that an earlier seeding has filled.
func (s *Seeder) startEmpty(ctx context.Context, last seedState) error {
	if len(last.Places) > 0 {
		if err := s.data.Empty(ctx, last.Places); err != nil {
			return err
		}
	}
	var places []snapshot.Place
	for _, name := range volumes(s.session.Plan) {
		places = append(places, snapshot.Place{Volume: name})
	}
	places = append(places, blankFolders(s.session.Plan, seededCreates(s.session.Plan), s.tree().dir)...)
	return s.updateState(func(h *seedState) { h.Places = places })
}

// adopt gives the sandbox the files and the data of a seed in the state folder.
func (s *Seeder) adopt(ctx context.Context, entry snapshot.Manifest) (runners.Base, error) {
	var written []string
	base, err := s.data.Clone(ctx, entry)
	if err != nil {
		return base, err
	}
	if entry.Seed.Files > 0 {
		err = cmp.Or(s.session.Files.PullReadable(ctx), s.rewrite(ctx, func() error {
			return saved.Seeds(s.session.Env.Store.Root).ReadPart(entry, writtenPart, func(archive io.Reader) (err error) {
				written, err = s.tree().unpackWritten(archive)
				return err
			})
		}))
	}
	return base, cmp.Or(err, s.updateState(func(h *seedState) { *h = seedState{Entry: entry.ID, Places: entry.Places, Written: written} }))
}

// search tries the seeds of a key, until one has become the sandbox's data.
type search struct {
	seeder *Seeder
	found  bool
	entry  snapshot.Manifest
	base   runners.Base
	// rejected says why the first that matched could not be used.
	rejected string
}

func (f *search) candidates(store snapshot.Store) []snapshot.Manifest {
	if f.found {
		return nil
	}
	s := f.seeder
	return slices.DeleteFunc(s.key.matching(store), func(entry snapshot.Manifest) bool {
		if !entry.CreatedAt.After(s.notBefore) {
			return true
		}
		err := store.ReadPart(entry, writtenPart, s.tree().checkWritten)
		if err != nil {
			f.reject(store, entry, err)
		}
		return err != nil
	})
}

func reasonOf(err error) string {
	if outdated, ok := errors.AsType[*outdatedError](err); ok {
		return outdated.Error()
	}
	return "the saved data is damaged"
}

func (f *search) reject(store snapshot.Store, entry snapshot.Manifest, err error) {
	f.rejected = cmp.Or(f.rejected, reasonOf(err))
	if _, damaged := errors.AsType[*snapshot.DamagedError](err); damaged {
		_ = store.Remove(entry.ID) // or else it is passed over again
	}
}

func (f *search) local(ctx context.Context) error {
	store := storesOf(f.seeder.session.Env)[0]
	for _, entry := range f.candidates(store) {
		if err := f.try(ctx, store, entry); err != nil || f.found {
			return err
		}
	}
	return nil
}

func (f *search) try(ctx context.Context, store snapshot.Store, entry snapshot.Manifest) error {
	base, err := f.seeder.adopt(ctx, entry)
	switch {
	case errors.Is(err, runners.ErrDamaged):
		f.reject(store, entry, err)
	case err == nil:
		f.found, f.entry, f.base = true, entry, base
	case !errors.Is(err, saved.ErrGone):
		return err
	}
	return nil
}

// cached loads a seed from the cache folder. One that cannot be loaded only costs a seeding.
func (f *search) cached(ctx context.Context) error {
	s := f.seeder
	stores := storesOf(s.session.Env)
	if len(stores) == 1 {
		return nil
	}
	for _, entry := range f.candidates(stores[1]) {
		loaded, err := copyEntry(stores[1], stores[0], entry, func(draft *snapshot.Draft) error {
			base, err := s.data.Import(ctx, draft.Manifest.ID, stores[1], entry)
			s.data.Locate(draft, base)
			return err
		})
		if _, damaged := errors.AsType[*snapshot.DamagedError](err); damaged {
			f.reject(stores[1], entry, err)
			continue
		} else if err != nil {
			f.rejected = "the data in the cache folder could not be loaded: " + err.Error()
			return context.Cause(ctx)
		}
		defer s.data.Trim(ctx)
		return f.try(ctx, stores[0], loaded)
	}
	return nil
}
