package daemon

import (
	"os"
	"path/filepath"
	"time"
)

// pending tracks the calls that create something for a sandbox and have not
// been answered. An engine finishes such a call after its client has died, so
// an empty listing proves nothing while one is outstanding.
type pending struct{ dir string }

// during notes on disk that create is making name, for whoever must clean up after this program.
func (p pending) during(name string, create func() error) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.dir, name), nil, 0o600); err != nil {
		return err
	}
	defer p.end(name)
	return create()
}

// end notes that the call was answered, or that what it made has been seen.
func (p pending) end(name string) { _ = os.Remove(filepath.Join(p.dir, name)) }

// since reports whether a call that began after t is outstanding.
func (p pending) since(t time.Time) bool {
	entries, _ := os.ReadDir(p.dir) // no folder, no calls
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(t) {
			return true
		}
	}
	return false
}
