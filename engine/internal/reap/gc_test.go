package reap

import (
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/engine/internal/memrunner"
	"github.com/cuebox/cuebox/engine/internal/runnerset"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/state"
)

// An extension takes no ownership, so it can come between gc's reading of a record and its decision.
func TestASandboxThatIsExtendedAfterGCHasReadItStays(t *testing.T) {
	place := memrunner.New()
	defer place.Close()
	env := session.NewEnv(t.TempDir(), nil, runnerset.Set{place.Runner()}, nil)
	record, owner, err := env.Store.Create(t.Context(), state.Record{ID: state.NewID(), Runner: memrunner.Name}, nil)
	assert.NilError(t, err)
	owner.Release()
	expireIn := func(left time.Duration) {
		_, err := env.Store.Update(t.Context(), record.ID, func(r *state.Record) error {
			r.State, r.Kept, r.ExpiresAt = state.Ready, true, time.Now().Add(left)
			return nil
		})
		assert.NilError(t, err)
	}

	expireIn(-time.Hour)
	recorded, err := take(t.Context(), env, record.ID, 0, nil)
	assert.NilError(t, err)
	defer recorded.Handle.Close()
	expireIn(time.Hour)
	var garbage Garbage
	assert.NilError(t, Sweep{}.collectLive(t.Context(), recorded, &garbage))

	assert.Check(t, is.Len(garbage.Expired, 0))
	record, err = env.Store.Read(record.ID)
	assert.NilError(t, err)
	assert.Equal(t, record.State, state.Ready)
}
