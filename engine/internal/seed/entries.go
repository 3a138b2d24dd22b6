package seed

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/index"
	"github.com/cuebox/cuebox/engine/internal/saved"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/snapshot"
	"github.com/cuebox/cuebox/runners"
)

// The parts of a seed, besides the archives of its places.
const (
	inputsPart  = "inputs.json.zst"
	writtenPart = "written.tar.zst"
)

// maxCached is how many seeds a cache folder keeps.
const maxCached = 8

func hasExpired(entry snapshot.Manifest) bool { return time.Since(entry.CreatedAt) > saved.MaxAge }

// matching returns the seeds of a key that may still be used, newest first.
func (k key) matching(store snapshot.Store) []snapshot.Manifest {
	digest := k.inputs.digest()
	return slices.DeleteFunc(store.All(), func(entry snapshot.Manifest) bool {
		return entry.Seed == nil || entry.Seed.Key != digest || hasExpired(entry) || k.slowHash(entry.Seed.Salt) != entry.Seed.Secrets
	})
}

// storesOf returns the state folder's seeds and then, if there is a cache folder, those.
func storesOf(env *session.Env) []snapshot.Store {
	stores := []snapshot.Store{saved.Seeds(env.Store.Root)}
	if env.CacheDir != "" && env.CacheDir != env.Store.Root {
		stores = append(stores, saved.Seeds(env.CacheDir))
	}
	return stores
}

// whyMissed compares a key with that of the seed which it most likely replaces.
func (k key) whyMissed(env *session.Env, p *index.Plan) string {
	digest, services := k.inputs.digest(), p.Seed().Services
	tests := []func(snapshot.Manifest) bool{
		func(entry snapshot.Manifest) bool { return entry.Seed.Key == digest },
		func(entry snapshot.Manifest) bool { return entry.Profile == p.Profile && entry.Dir == p.Dir },
		func(entry snapshot.Manifest) bool {
			return entry.Profile == p.Profile && slices.Equal(entry.Seed.Services, services)
		},
	}
	for _, test := range tests {
		for _, store := range storesOf(env) {
			entries := store.All()
			if i := slices.IndexFunc(entries, func(entry snapshot.Manifest) bool { return entry.Seed != nil && test(entry) }); i >= 0 {
				return k.differenceFrom(store, entries[i])
			}
		}
	}
	return "nothing is saved yet"
}

func (k key) differenceFrom(store snapshot.Store, entry snapshot.Manifest) string {
	var earlier inputs
	if store.ReadPart(entry, inputsPart, func(r io.Reader) error { return json.NewDecoder(r).Decode(&earlier) }) != nil {
		return "the saved data is damaged"
	}
	switch changes := k.inputs.changesSince(earlier); {
	case changes != "":
		return changes
	case k.slowHash(entry.Seed.Salt) != entry.Seed.Secrets:
		return "a secret changed"
	case hasExpired(entry):
		return "the saved data has expired"
	}
	return "this engine does not have the saved data"
}

// copyEntry stores a seed under a new id in another store. finish adds its data.
func copyEntry(from, to snapshot.Store, entry snapshot.Manifest, finish func(*snapshot.Draft) error) (snapshot.Manifest, error) {
	copied := entry
	copied.ID, copied.Runner, copied.Engine = "", "", runners.Locator{}
	return to.Create(copied, func(draft *snapshot.Draft) error {
		if err := errors.Join(draft.Copy(from, entry, inputsPart), draft.Copy(from, entry, writtenPart)); err != nil {
			return err
		}
		return finish(draft)
	})
}

// exportToCache puts the sandbox's seed into the cache folder, unless it is there.
func (s *Seeder) exportToCache(ctx context.Context, entry snapshot.Manifest, base runners.Base) {
	stores := storesOf(s.session.Env)
	if len(stores) == 1 {
		return
	}
	cache := stores[1]
	isCached := func() bool {
		cached := s.key.matching(cache)
		return len(cached) > 0 && !cached[0].CreatedAt.Before(entry.CreatedAt)
	}
	if isCached() || s.takeLock(ctx) != nil || isCached() {
		return
	}
	outdated := s.key.matching(cache)
	_, err := copyEntry(stores[0], cache, entry, func(draft *snapshot.Draft) error { return s.data.Export(ctx, base, draft) })
	if err != nil {
		s.session.Events.Warnf("the seeded data could not be put into %s: %v", cache.Root, err)
		return
	}
	for i, other := range cache.All() {
		if i >= maxCached || hasExpired(other) {
			outdated = append(outdated, other)
		}
	}
	for _, other := range outdated {
		_ = cache.Remove(other.ID) // the next run tries again
	}
}
