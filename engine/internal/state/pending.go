package state

import (
	"os"
	"path/filepath"
	"time"
)

// Pending tracks the calls that create something for a sandbox and have not
// been answered. An engine finishes such a call after its client has died, so
// an empty listing proves nothing while one is outstanding.
type Pending struct{ dir string }

// Pending returns the outstanding calls of a sandbox.
func (s Store) Pending(id string) Pending { return Pending{s.Path(id, "pending")} }

// Begin notes that name is about to be created.
func (p Pending) Begin(name string) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, name), nil, 0o600)
}

// End notes that the call was answered, or that what it made has been seen.
func (p Pending) End(name string) { _ = os.Remove(filepath.Join(p.dir, name)) }

// Since reports whether a call that began after t is outstanding.
func (p Pending) Since(t time.Time) bool {
	entries, _ := os.ReadDir(p.dir) // no folder, no calls
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(t) {
			return true
		}
	}
	return false
}
