package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

func create(t *testing.T, store state.Store, id string) *state.Ownership {
	t.Helper()
	_, owner, err := store.Create(t.Context(), state.Record{ID: id}, []byte("{}"))
	assert.NilError(t, err)
	t.Cleanup(owner.Release)
	return owner
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	store := state.Store{Root: t.TempDir()}
	create(t, store, "aa")
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			_, err := store.Update(t.Context(), "aa", func(r *state.Record) error {
				r.Journal = append(r.Journal, state.Entry{Action: "apply"})
				return nil
			})
			assert.Check(t, err)
		})
	}
	wg.Wait()
	record, err := store.Read("aa")
	assert.NilError(t, err)
	assert.Equal(t, len(record.Journal), 20)
}

func TestAnIllegalMoveChangesNothing(t *testing.T) {
	store := state.Store{Root: t.TempDir()}
	create(t, store, "aa")
	_, err := store.Update(t.Context(), "aa", func(r *state.Record) error { return r.MoveTo(state.Active) })
	assert.Error(t, err, "sandbox aa is requested, so it cannot become active")
	record, err := store.Read("aa")
	assert.NilError(t, err)
	assert.Equal(t, record.State, state.Requested)
}

func TestASandboxHasOneOwnerAtATime(t *testing.T) {
	store := state.Store{Root: t.TempDir()}
	first := create(t, store, "aa")
	_, err := store.Own(t.Context(), "aa", 0)
	assert.ErrorIs(t, err, state.ErrOwned)

	first.Release()
	second, err := store.Own(t.Context(), "aa", 0)
	assert.NilError(t, err)
	second.Release()
	store.Unlist("aa")
	live, err := store.Live()
	assert.NilError(t, err)
	assert.Equal(t, len(live), 0)
}

func TestResolve(t *testing.T) {
	store := state.Store{Root: t.TempDir()}
	create(t, store, "ab01")
	create(t, store, "ab02")
	create(t, store, "cd01")
	create(t, store, "cd02").Release()
	store.Unlist("cd02")
	for prefix, want := range map[string]string{"ab01": "ab01", "c": "cd01", "cd02": "cd02"} {
		id, err := store.Resolve(prefix)
		assert.NilError(t, err)
		assert.Equal(t, id, want)
	}
	for prefix, want := range map[string]string{"ab": "ab01 or ab02", "": "no such sandbox", "../ab01": "no such sandbox"} {
		_, err := store.Resolve(prefix)
		assert.ErrorIs(t, err, state.ErrUnknown)
		assert.ErrorContains(t, err, want)
	}
}

func TestUnreadableRecords(t *testing.T) {
	store := state.Store{Root: t.TempDir()}
	create(t, store, "aa")
	for content, damaged := range map[string]bool{`{"format": 1, "id"`: true, ``: true, `{}`: true, `{"format": 2, "id": 7}`: false} {
		assert.NilError(t, os.WriteFile(store.Path("aa", "record.json"), []byte(content), 0o600))
		_, err := store.Read("aa")
		assert.ErrorContains(t, err, "record.json")
		_, got := errors.AsType[*state.DamagedError](err)
		assert.Equal(t, got, damaged, content)
	}
}

func TestARecordOfFormat1StillOpens(t *testing.T) {
	record, err := state.Store{Root: filepath.Join("testdata", "format1")}.Read("0123456789ab")
	assert.NilError(t, err)
	at := func(hour int) time.Time { return time.Date(2026, 12, 25, hour, 0, 0, 0, time.UTC) }
	assert.DeepEqual(t, record, state.Record{
		Format: 1, ID: "0123456789ab", State: state.Ready, Profile: "e2e", Dir: "/src/shop", Runner: "podman",
		Locator: runners.Locator{Host: "build", Endpoint: "unix:///run/podman/podman.sock"}, Labels: map[string]string{"actor": "ci"}, Kept: true,
		CreatedAt: at(1), UpdatedAt: at(3), ReadyAt: at(2), ExpiresAt: at(6), Workspace: "/state/shop",
		Addresses: map[string]string{"CUEBOX_ADDR_WEB_80": "127.0.0.1:8080"},
		Journal:   []state.Entry{{Action: "apply", Began: at(3), Ended: at(3)}}, Patch: "/state/shop.patch",
	})
}
