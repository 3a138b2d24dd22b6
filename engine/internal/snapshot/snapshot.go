// Package snapshot stores snapshots and seeds: folders of parts, with a manifest and checksums.
//
//	ID/manifest.json   what the snapshot is of, and each part's SHA-256
//	ID/manifest.sum    the manifest's own SHA-256
//	ID/PART            such as plan.json or volume-NAME.tar; compressed if it ends in .zst
//	.draft-ID/         one that is being written, while .draft-ID.lock is locked
package snapshot

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/cuebox/cuebox/runners"
)

const (
	format       = 1
	manifestName = "manifest.json"
	sumName      = "manifest.sum"
	compressed   = ".zst"
)

// ErrUnknown means that an id names no snapshot, or more than one.
var ErrUnknown = errors.New("no such snapshot")

// DamagedError says that a snapshot is not as it was written.
type DamagedError struct{ ID, Reason string }

func (e *DamagedError) Error() string {
	return fmt.Sprintf("snapshot %s cannot be used: %s\n    `cuebox snapshots rm %[1]s` removes it.", e.ID, e.Reason)
}

// Manifest describes a snapshot.
type Manifest struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Sandbox   string    `json:"sandbox"`
	Profile   string    `json:"profile"`
	Dir       string    `json:"dir"`
	CreatedAt time.Time `json:"created_at"`
	Parts     []Part    `json:"parts"`
	// Places holds the volumes and folders that were saved. The first release left it out.
	Places []Place `json:"places,omitempty"`
	// Runner and Engine say where their data was saved as a base, of BaseBytes.
	Runner    string          `json:"runner,omitempty"`
	Engine    runners.Locator `json:"engine,omitzero"`
	BaseBytes int64           `json:"base_bytes,omitempty"`
	// Seed is nil for a snapshot.
	Seed *Seed `json:"seed,omitempty"`
}

// Place is a volume, by its name in the plan, or else a folder of the workspace.
type Place struct {
	Volume string `json:"volume,omitempty"`
	Folder string `json:"folder,omitempty"`
	// Part is the one that has its archive, if the manifest lists it.
	Part string `json:"part"`
}

// Is reports whether both are the same volume or folder.
func (p Place) Is(other Place) bool { return p.Volume == other.Volume && p.Folder == other.Folder }

// Folders returns those of the places that are folders.
func Folders(places []Place) (folders []string) {
	for _, place := range places {
		if place.Folder != "" {
			folders = append(folders, place.Folder)
		}
	}
	return folders
}

// Seed says what a seed was made from.
type Seed struct {
	Services []string `json:"services"`
	// Key covers all inputs but secrets. Secrets is a slow hash of those, with Salt.
	Key     string `json:"key"`
	Salt    string `json:"salt,omitempty"`
	Secrets string `json:"secrets,omitempty"`
	// Files counts the paths of the workspace that seeding changed.
	Files int `json:"files,omitempty"`
}

// Part is one file of a snapshot.
type Part struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Modified is the file's time when it was written, in nanoseconds.
	Modified int64 `json:"modified_ns,omitempty"`
}

// Has reports whether the snapshot has a part.
func (m Manifest) Has(part string) bool {
	return slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Name == part })
}

// Store is a folder of snapshots.
type Store struct{ Root string }

// IDs returns the id of every snapshot.
func (s Store) IDs() ([]string, error) {
	entries, err := os.ReadDir(s.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// Resolve returns the one id that begins with prefix.
func (s Store) Resolve(prefix string) (string, error) {
	ids, err := s.IDs()
	ids = slices.DeleteFunc(ids, func(id string) bool { return prefix == "" || !strings.HasPrefix(id, prefix) })
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", fmt.Errorf("%w: %q; `cuebox snapshots` lists them", ErrUnknown, prefix)
	case len(ids) > 1:
		return "", fmt.Errorf("%w: %q could be %s; give more of the id", ErrUnknown, prefix, strings.Join(ids, " or "))
	}
	return ids[0], nil
}

// Find reads the manifest of the one snapshot whose id begins with prefix.
func (s Store) Find(prefix string) (Manifest, error) {
	id, err := s.Resolve(prefix)
	if err != nil {
		return Manifest{}, err
	}
	return s.Read(id)
}

// Read returns a snapshot's manifest, having checked that alone.
func (s Store) Read(id string) (Manifest, error) {
	data, err := os.ReadFile(filepath.Join(s.Root, id, manifestName))
	if err != nil {
		return Manifest{}, &DamagedError{id, err.Error()}
	}
	var manifest Manifest
	err = json.Unmarshal(data, &manifest)
	sum, _ := os.ReadFile(filepath.Join(s.Root, id, sumName)) // a missing sum matches nothing
	switch {
	case manifest.Format > format:
		return Manifest{}, &DamagedError{id, fmt.Sprintf("it has format %d, and this cuebox reads up to %d", manifest.Format, format)}
	case err != nil || strings.TrimSpace(string(sum)) != fmt.Sprintf("%x", sha256.Sum256(data)):
		return Manifest{}, &DamagedError{id, manifestName + " is damaged: it does not match its checksum"}
	}
	manifest.ID = id
	return manifest, nil
}

// All returns the manifests that can be read, newest first.
func (s Store) All() (all []Manifest) {
	ids, _ := s.IDs() // what cannot be listed cannot be used
	for _, id := range ids {
		if manifest, err := s.Read(id); err == nil {
			all = append(all, manifest)
		}
	}
	slices.SortFunc(all, func(a, b Manifest) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all
}

// Verify checks the parts against their checksums. It passes over a place's archive
// that nothing has touched, which is large, seldom read, and checked when it is.
func (s Store) Verify(manifest Manifest) error {
	for _, part := range manifest.Parts {
		info, err := os.Stat(filepath.Join(s.Root, manifest.ID, part.Name))
		untouched := err == nil && info.Size() == part.Size && info.ModTime().UnixNano() == part.Modified
		if untouched && slices.ContainsFunc(manifest.Places, func(place Place) bool { return place.Part == part.Name }) {
			continue
		}
		if err := s.ReadPart(manifest, part.Name, func(io.Reader) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// ReadPart calls read with a part's content, and then checks the whole part against its checksum.
func (s Store) ReadPart(manifest Manifest, name string, read func(io.Reader) error) error {
	i := slices.IndexFunc(manifest.Parts, func(part Part) bool { return part.Name == name })
	if i < 0 {
		return &DamagedError{manifest.ID, "it lacks " + name}
	}
	file, err := os.OpenInRoot(filepath.Join(s.Root, manifest.ID), name)
	if err != nil {
		return &DamagedError{manifest.ID, err.Error()}
	}
	defer file.Close()
	hash := sha256.New()
	stored := bufio.NewReaderSize(io.TeeReader(file, hash), 1<<20)
	readErr := decompressing(name, stored, read)
	if errors.Is(readErr, context.Canceled) {
		return readErr
	}
	if _, err := io.Copy(io.Discard, stored); err != nil {
		return &DamagedError{manifest.ID, err.Error()}
	} else if hex.EncodeToString(hash.Sum(nil)) != manifest.Parts[i].SHA256 {
		return &DamagedError{manifest.ID, name + " is damaged: it does not match its checksum"}
	}
	return readErr
}

func decompressing(name string, stored io.Reader, read func(io.Reader) error) error {
	if !strings.HasSuffix(name, compressed) {
		return read(stored)
	}
	plain, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(16<<20))
	if err != nil {
		return err
	}
	defer plain.Close()
	return read(plain)
}

// Remove deletes a snapshot.
func (s Store) Remove(id string) error { return os.RemoveAll(filepath.Join(s.Root, id)) }
