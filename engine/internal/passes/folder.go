// Package passes remembers which runs have passed, by a key that covers all that their verdict depends on.
package passes

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/state"
)

const (
	format = 2
	// limit is how many passes a folder holds; those used longest ago go first.
	limit = 2000
)

// Pass is one entry. Its file's name is the run's key.
type Pass struct {
	Format  int       `json:"format"`
	Profile string    `json:"profile"`
	Sandbox string    `json:"sandbox_id"`
	At      time.Time `json:"passed_at"`
	Tests   []Test    `json:"tests,omitempty"`
	Files   []Files   `json:"files,omitempty"`
	// Flaky is set if a step or a test passed only on a retry, or may have.
	Flaky bool `json:"flaky,omitempty"`
}

// Folder is a cache's folder.
type Folder string

func (f Folder) dir() string { return filepath.Join(string(f), "passes") }

// path puts format 1's names, which are the key alone, apart from the present ones.
func (f Folder) path(key string) string { return filepath.Join(f.dir(), "v2-"+key+".json") }

// Find takes whatever it cannot read for a miss.
func (f Folder) Find(ctx context.Context, key Key) (Pass, bool) {
	if found, ok := read(f.path(key.String())); ok {
		return found, true
	}
	// Working out the old key reads every file again, so that is done only where there are old entries.
	if old, _ := fs.Glob(os.DirFS(f.dir()), "[0-9a-f]*.json"); len(old) == 0 {
		return Pass{}, false
	}
	oldKey, ok := key.format1(ctx)
	if !ok {
		return Pass{}, false
	}
	oldPath := filepath.Join(f.dir(), oldKey+".json")
	found, ok := read(oldPath)
	found.Flaky = true // Format 1 does not tell.
	if ok && f.Add(key, found) == nil {
		_ = os.Remove(oldPath) // if it stays, it is only read again
	}
	return found, ok
}

func read(path string) (Pass, bool) {
	var found Pass
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &found) != nil || found.Format < 1 || found.Format > format {
		return Pass{}, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // a read-only cache still serves
	return found, true
}

// Add remembers a pass.
func (f Folder) Add(key Key, pass Pass) error {
	pass.Format = format
	data, err := json.Marshal(pass)
	if err := cmp.Or(err, os.MkdirAll(f.dir(), 0o755)); err != nil {
		return err
	}
	if err := state.WriteFile(f.path(key.String()), data, false); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.dir())
	if len(entries) <= limit {
		return err
	}
	used := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			used[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return used[b.Name()].Compare(used[a.Name()]) })
	for _, entry := range entries[limit:] {
		_ = os.Remove(filepath.Join(f.dir(), entry.Name())) // another run may have been first
	}
	return nil
}
