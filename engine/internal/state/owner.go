package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ErrOwned means that another living process owns the sandbox.
var ErrOwned = errors.New("in use by another cuebox")

// Ownership is the right to change or remove a sandbox. The system releases it
// when its holder dies, which is how an orphan is told from a live run.
type Ownership struct{ lock *flock.Flock }

// Own takes a sandbox, waiting at most patience for its present owner.
func (s Store) Own(ctx context.Context, id string, patience time.Duration) (*Ownership, error) {
	lock, err := acquire(ctx, s.livePath(id), patience)
	if err != nil {
		return nil, err
	}
	return &Ownership{lock}, nil
}

// Release lets others take the sandbox.
func (o *Ownership) Release() { _ = o.lock.Close() }

// Unlist takes a destroyed sandbox off the live ones. Anybody may: its owner can be killed just before it does.
func (s Store) Unlist(id string) { _ = os.Remove(s.livePath(id)) }

func (s Store) livePath(id string) string { return filepath.Join(s.Root, "live", id) }

func acquire(ctx context.Context, path string, patience time.Duration) (*flock.Flock, error) {
	lock := flock.New(path)
	for deadline := time.Now().Add(patience); ; {
		if locked, err := lock.TryLock(); err != nil {
			return nil, err
		} else if locked {
			return lock, nil
		}
		if !time.Now().Before(deadline) {
			return nil, ErrOwned
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
