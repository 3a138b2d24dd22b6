package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cuebox/cuebox/runners"
)

// pending tracks the calls that create something for a sandbox and have not
// been answered. An engine finishes such a call after its client has died, so
// an empty listing proves nothing while one is outstanding.
type pending struct{ dir string }

func pendingIn(scratch string) pending { return pending{filepath.Join(scratch, "pending")} }

// everUsed reports whether the sandbox has begun to create anything.
func (p pending) everUsed() bool {
	_, err := os.Stat(p.dir)
	return err == nil
}

// during notes on disk that create is making name, for whoever must clean up after this program.
func (p pending) during(name string, create func() error) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.dir, name), nil, 0o600); err != nil {
		return err
	}
	err := create()
	if errors.Is(err, runners.ErrHung) {
		_ = os.WriteFile(filepath.Join(p.dir, name), []byte("abandoned\n"), 0o600) // the empty note still counts
	} else {
		p.end(name)
	}
	return err
}

func (p pending) createContainer(ctx context.Context, engine runners.Containers, container runners.Container) error {
	return p.during(container.Name, func() error {
		_, err := engine.CreateContainer(ctx, container)
		return err
	})
}

// end notes that the call was answered, or that what it made has been seen.
func (p pending) end(name string) { _ = os.Remove(filepath.Join(p.dir, name)) }

// since returns the notes of the outstanding calls that began after t. Those of calls that were given up are not empty.
func (p pending) since(t time.Time) (notes []fs.FileInfo) {
	entries, _ := os.ReadDir(p.dir) // no folder, no calls
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(t) {
			notes = append(notes, info)
		}
	}
	return notes
}
