package workspace

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// bounds limit the pool. The copy released last always stays, and its bytes are not counted.
type bounds struct {
	copies int
	bytes  int64
}

// poolKey is the same for workspaces that may stand in for one another.
func (r record) poolKey() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q", r.Format, r.Strategy, r.Source+r.Above, r.Cache))
	return fmt.Sprintf("%x", sum[:8])
}

// pooled lists the pool, newest first: each name is the time of release, a random part and the key.
func (s *Store) pooled() []string {
	copies := s.list(poolDir)
	slices.Reverse(copies)
	return copies
}

// list returns the paths in one of the store's folders, in order. One that cannot be read counts as empty.
func (s *Store) list(folder string) []string {
	entries, _ := os.ReadDir(filepath.Join(s.dir, folder))
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(s.dir, folder, entry.Name())
	}
	return paths
}

// takePooled moves a fitting copy to home. Of several processes that want the same one, one rename wins.
func (s *Store) takePooled(r record, home string) bool {
	key := r.poolKey()
	return slices.ContainsFunc(s.pooled(), func(dir string) bool {
		return strings.HasSuffix(dir, key) && os.Rename(dir, home) == nil
	})
}

func (s *Store) addToPool(r record, home string) error {
	name := fmt.Sprintf("%020d-%s-%s", time.Now().UnixNano(), rand.Text()[:8], r.poolKey())
	if err := s.move(home, poolDir, name); err != nil {
		return err
	}
	s.trimPool()
	return nil
}

// trimPool drops the oldest copies beyond the bounds. What cannot be removed stays in the trash, and Prune reports it.
func (s *Store) trimPool() {
	var total int64
	for i, dir := range s.pooled() {
		if i > 0 && i < s.bounds.copies {
			total += pooledSize(dir)
		}
		if i >= s.bounds.copies || total > s.bounds.bytes {
			_ = s.move(dir, trashDir, rand.Text())
		}
	}
	for _, dir := range s.list(trashDir) {
		_ = mirror.RemoveAll(dir)
	}
}

// pooledSize measures a copy once. A run that follows a run takes its copy back unmeasured.
func pooledSize(dir string) int64 {
	file := filepath.Join(dir, sizeFile)
	noted, _ := os.ReadFile(file)
	size, err := strconv.ParseInt(string(noted), 10, 64)
	if err != nil {
		size = mirror.Size(dir)
		_ = os.WriteFile(file, strconv.AppendInt(nil, size, 10), 0o600) // Or it is measured again.
	}
	return size
}

// move renames dir into one of the store's folders, unless another process took it first.
func (s *Store) move(dir, folder, name string) error {
	if err := os.MkdirAll(filepath.Join(s.dir, folder), 0o700); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(s.dir, folder, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// discard deletes a workspace's folder by way of the trash, so that nobody finds half of it.
func (s *Store) discard(dir string) error {
	name := rand.Text()
	if err := s.move(dir, trashDir, name); err != nil {
		return mirror.RemoveAll(dir) // A full disk has no room for the trash.
	}
	return mirror.RemoveAll(filepath.Join(s.dir, trashDir, name))
}

// Prune frees the pooled copies and the trash, and returns the size of their files.
func (s *Store) Prune(ctx context.Context, dryRun bool) (freed int64, err error) {
	for _, dir := range append(s.list(trashDir), s.pooled()...) {
		if ctx.Err() != nil {
			return freed, errors.Join(err, ctx.Err())
		}
		size := mirror.Size(dir)
		if !dryRun {
			if failure := s.discard(dir); failure != nil {
				err = errors.Join(err, fmt.Errorf("free a copy in %s: %w", filepath.Join(s.dir, trashDir), failure))
				continue
			}
		}
		freed += size
	}
	return freed, err
}
