package snapshot

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"github.com/cuebox/cuebox/engine/internal/state"
)

const (
	draftPrefix = ".draft-"
	lockSuffix  = ".lock"
)

// Draft is a snapshot that is being written.
type Draft struct {
	Manifest Manifest
	dir      string
}

// Create stores the snapshot that fill completes. It appears whole or not at all.
// It is given an id and a time, unless manifest has them.
func (s Store) Create(manifest Manifest, fill func(*Draft) error) (Manifest, error) {
	s.RemoveDrafts()
	manifest.Format, manifest.Parts = format, nil
	if manifest.ID == "" {
		manifest.ID = state.NewID()
	}
	if manifest.CreatedAt.IsZero() {
		manifest.CreatedAt = time.Now().UTC()
	}
	if err := os.MkdirAll(s.Root, 0o700); err != nil {
		return Manifest{}, err
	}
	d := &Draft{Manifest: manifest, dir: filepath.Join(s.Root, draftPrefix+manifest.ID)}
	lock := flock.New(d.dir + lockSuffix)
	if err := lock.Lock(); err != nil {
		return Manifest{}, err
	}
	defer discard(d.dir, lock)
	if err := os.Mkdir(d.dir, 0o700); err != nil {
		return Manifest{}, err
	}
	if err := fill(d); err != nil {
		return Manifest{}, err
	}
	sealed, err := writePart(d.dir, manifestName, func(w io.Writer) error { return json.NewEncoder(w).Encode(d.Manifest) })
	if err != nil {
		return Manifest{}, err
	}
	if err := state.WriteFile(filepath.Join(d.dir, sumName), []byte(sealed.SHA256+"\n"), true); err != nil {
		return Manifest{}, err
	}
	return d.Manifest, os.Rename(d.dir, filepath.Join(s.Root, manifest.ID))
}

// Add adds the part that write produces.
func (d *Draft) Add(name string, write func(io.Writer) error) error {
	part, err := writePart(d.dir, name, write)
	d.Manifest.Parts = append(d.Manifest.Parts, part)
	return err
}

// Copy adds a part of another store's.
func (d *Draft) Copy(from Store, manifest Manifest, name string) error {
	return d.Add(name, func(w io.Writer) error {
		return from.ReadPart(manifest, name, func(r io.Reader) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}

func writePart(dir, name string, write func(io.Writer) error) (Part, error) {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return Part{}, err
	}
	defer file.Close()
	hash := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, hash), 1<<20)
	if err := errors.Join(compressing(name, buffer, write), buffer.Flush(), file.Sync()); err != nil {
		return Part{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return Part{}, err
	}
	return Part{Name: name, Size: info.Size(), SHA256: hex.EncodeToString(hash.Sum(nil)), Modified: info.ModTime().UnixNano()}, nil
}

func compressing(name string, stored io.Writer, write func(io.Writer) error) error {
	if !strings.HasSuffix(name, compressed) {
		return write(stored)
	}
	plain, err := zstd.NewWriter(stored, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2))
	if err != nil {
		return err
	}
	return errors.Join(write(plain), plain.Close())
}

// Holds reports whether there is a snapshot of this id, whole, damaged or on its way.
func (s Store) Holds(id string) bool {
	_, draftErr := os.Stat(filepath.Join(s.Root, draftPrefix+id))
	_, err := os.Stat(filepath.Join(s.Root, id))
	return draftErr == nil || err == nil
}

// RemoveDrafts deletes, as far as it can, what killed programs had begun to write.
func (s Store) RemoveDrafts() {
	entries, _ := os.ReadDir(s.Root) // no folder, no drafts
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), draftPrefix) {
			continue
		}
		dir := filepath.Join(s.Root, strings.TrimSuffix(entry.Name(), lockSuffix))
		lock := flock.New(dir + lockSuffix)
		if abandoned, _ := lock.TryLock(); abandoned {
			discard(dir, lock)
		}
	}
}

// discard leaves what it cannot remove to the next [Store.RemoveDrafts].
func discard(dir string, lock *flock.Flock) {
	_ = os.RemoveAll(dir)
	_ = lock.Close()
	_ = os.Remove(lock.Path())
}
