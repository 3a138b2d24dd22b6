package engine

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/state"
)

const (
	passFormat = 1
	// passLimit is how many passes a cache holds; those used longest ago go first.
	passLimit = 2000
)

// Cache is a folder that remembers which runs have passed. It may be copied to another machine.
type Cache struct {
	Dir string
	// Outputs holds the absolute paths of the caller's own reports, which are no input to a run.
	Outputs []string
}

// pass is one entry of a cache. Its file's name is the run's key.
type pass struct {
	Format  int       `json:"format"`
	Profile string    `json:"profile"`
	Sandbox string    `json:"sandbox_id"`
	At      time.Time `json:"passed_at"`
}

func (c Cache) path(key string) string { return filepath.Join(c.Dir, "passes", key+".json") }

// find takes whatever it cannot read for a miss.
func (c Cache) find(key string) (pass, bool) {
	var found pass
	data, err := os.ReadFile(c.path(key))
	if err != nil || json.Unmarshal(data, &found) != nil || found.Format != passFormat {
		return pass{}, false
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now()) // a read-only cache still serves
	return found, true
}

func (c Cache) add(key string, entry pass) error {
	dir := filepath.Dir(c.path(key))
	data, err := json.Marshal(entry)
	if err := cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	if err := state.WriteFile(c.path(key), data, false); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if len(entries) <= passLimit {
		return err
	}
	used := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			used[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return used[b.Name()].Compare(used[a.Name()]) })
	for _, entry := range entries[passLimit:] {
		_ = os.Remove(filepath.Join(dir, entry.Name())) // another run may have been first
	}
	return nil
}
