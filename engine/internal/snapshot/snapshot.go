// Package snapshot stores snapshots: folders of parts, with a manifest and checksums.
//
//	ID/manifest.json   what the snapshot is of, and each part's SHA-256
//	ID/manifest.sum    the manifest's own SHA-256
//	ID/PART            plan.json, workspace.tar, volume-NAME.tar
package snapshot

import (
	"bufio"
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

	"github.com/cuebox/cuebox/engine/internal/state"
)

const (
	format       = 1
	manifestName = "manifest.json"
	sumName      = "manifest.sum"
	draftPrefix  = ".draft-"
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
}

// Part is one file of a snapshot.
type Part struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Has reports whether the snapshot has a part.
func (m Manifest) Has(part string) bool {
	return slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Name == part })
}

// Store is a folder of snapshots.
type Store struct{ Root string }

// AddPart adds to a snapshot the part that write produces.
type AddPart func(name string, write func(io.Writer) error) error

// Create stores a snapshot whose parts fill adds. It appears whole or not at all.
func (s Store) Create(manifest Manifest, fill func(AddPart) error) (Manifest, error) {
	manifest.Format, manifest.ID, manifest.CreatedAt = format, state.NewID(), time.Now().UTC()
	draft := filepath.Join(s.Root, draftPrefix+manifest.ID)
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return Manifest{}, err
	}
	defer os.RemoveAll(draft)
	err := fill(func(name string, write func(io.Writer) error) error {
		part, err := writePart(draft, name, write)
		manifest.Parts = append(manifest.Parts, part)
		return err
	})
	if err != nil {
		return Manifest{}, err
	}
	sealed, err := writePart(draft, manifestName, func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) })
	if err != nil {
		return Manifest{}, err
	}
	if err := state.WriteFile(filepath.Join(draft, sumName), []byte(sealed.SHA256+"\n"), true); err != nil {
		return Manifest{}, err
	}
	return manifest, os.Rename(draft, filepath.Join(s.Root, manifest.ID))
}

func writePart(dir, name string, write func(io.Writer) error) (Part, error) {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return Part{}, err
	}
	defer file.Close()
	hash := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, hash), 1<<20)
	if err := errors.Join(write(buffer), buffer.Flush(), file.Sync()); err != nil {
		return Part{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return Part{Name: name, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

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

// Verify checks every part against its checksum.
func (s Store) Verify(manifest Manifest) error {
	for _, part := range manifest.Parts {
		hash := sha256.New()
		err := s.ReadPart(manifest.ID, part.Name, func(r io.Reader) error {
			_, err := io.Copy(hash, r)
			return err
		})
		if err != nil {
			return &DamagedError{manifest.ID, err.Error()}
		} else if hex.EncodeToString(hash.Sum(nil)) != part.SHA256 {
			return &DamagedError{manifest.ID, part.Name + " is damaged: it does not match its checksum"}
		}
	}
	return nil
}

// ReadPart calls read with a part's content.
func (s Store) ReadPart(id, name string, read func(io.Reader) error) error {
	file, err := os.OpenInRoot(filepath.Join(s.Root, id), name)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(bufio.NewReaderSize(file, 1<<20))
}

// Remove deletes a snapshot.
func (s Store) Remove(id string) error { return os.RemoveAll(filepath.Join(s.Root, id)) }

// RemoveDrafts deletes what killed programs had begun to write before cutoff.
func (s Store) RemoveDrafts(cutoff time.Time) error {
	entries, _ := os.ReadDir(s.Root) // no folder, no drafts
	var err error
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && strings.HasPrefix(entry.Name(), draftPrefix) && info.ModTime().Before(cutoff) {
			err = errors.Join(err, s.Remove(entry.Name()))
		}
	}
	return err
}
