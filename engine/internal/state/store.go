package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/robustio"
)

// ErrUnknown means that an id names no sandbox, or more than one.
var ErrUnknown = errors.New("no such sandbox")

// Store is a state folder. Several processes may use one at a time.
//
//	sandboxes/ID/   the record, and whatever else is private to the sandbox
//	live/ID         exists until the sandbox is destroyed; its owner holds it locked
//	logs/ID/        what outlives the sandbox
type Store struct{ Root string }

// NewID returns a fresh sandbox id.
func NewID() string {
	var id [6]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// Path returns the path of a file that is private to a sandbox.
func (s Store) Path(id string, elem ...string) string {
	return filepath.Join(append([]string{s.Root, "sandboxes", id}, elem...)...)
}

// Logs returns a path in the folder of a sandbox's logs and artifacts.
func (s Store) Logs(id string, elem ...string) string {
	return filepath.Join(append([]string{s.Root, "logs", id}, elem...)...)
}

// Create writes a new record, and the sandbox's plan beside it, through to the
// disk. The caller owns the sandbox until it releases the returned lock.
func (s Store) Create(ctx context.Context, record Record, plan []byte) (Record, *Ownership, error) {
	if err := os.MkdirAll(filepath.Dir(s.livePath(record.ID)), 0o700); err != nil {
		return record, nil, err
	}
	// The lock comes first, so a folder that has neither a record nor an owner is litter.
	owner, err := s.Own(ctx, record.ID, time.Minute)
	if err != nil {
		return record, nil, err
	}
	record.Format, record.State = Format, Requested
	record.CreatedAt = time.Now().UTC()
	record.UpdatedAt = record.CreatedAt
	if err = cmp.Or(os.MkdirAll(s.Scratch(record.ID), 0o700), os.MkdirAll(s.Logs(record.ID), 0o700), s.WritePlan(record.ID, plan)); err == nil {
		err = s.write(record, true)
	}
	if err != nil {
		owner.Release()
		return record, nil, errors.Join(err, s.Forget(record.ID))
	}
	return record, owner, nil
}

// Scratch returns the path of a private folder that goes when the sandbox does.
func (s Store) Scratch(id string) string { return s.Path(id, "scratch") }

// WritePlan replaces the sandbox's stored plan.
func (s Store) WritePlan(id string, plan []byte) error {
	return WriteFile(s.Path(id, "plan.json"), plan, false)
}

// ReadPlan returns the sandbox's stored plan.
func (s Store) ReadPlan(id string) ([]byte, error) { return robustio.ReadFile(s.Path(id, "plan.json")) }

// Read returns the record with exactly this id.
func (s Store) Read(id string) (Record, error) {
	path := s.Path(id, "record.json")
	// The first update makes the lock, before any resource exists. Without one, a folder is being made or is litter.
	_, neverUpdated := os.Stat(s.lockPath(id))
	data, err := robustio.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, forgotten := os.Stat(s.lockPath(id)); neverUpdated == nil && forgotten == nil {
			return Record{}, &DamagedError{ID: id, Path: path, Err: fs.ErrNotExist}
		}
		return Record{}, fmt.Errorf("%w: %s", ErrUnknown, id)
	} else if err != nil {
		return Record{}, err
	}
	var record Record
	switch err := json.Unmarshal(data, &record); {
	case record.Format > Format:
		return Record{}, fmt.Errorf("the record %s has format %d, and this cuebox reads up to %d: use a newer cuebox", path, record.Format, Format)
	case err != nil:
		return Record{}, &DamagedError{ID: id, Path: path, Err: err}
	case record.Format < 1 || record.ID != id:
		return Record{}, &DamagedError{ID: id, Path: path, Err: errors.New("its format or id is wrong")}
	}
	return record, nil
}

// DamagedError says that a record cannot be read.
type DamagedError struct {
	ID, Path string
	Err      error
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("%s; `cuebox down %s` removes the sandbox all the same", e.Cause(), e.ID)
}

// Cause is the message without its advice.
func (e *DamagedError) Cause() string {
	if errors.Is(e.Err, fs.ErrNotExist) {
		return fmt.Sprintf("the record %s is missing", e.Path)
	}
	return fmt.Sprintf("the record %s is damaged (%v)", e.Path, e.Err)
}

func (s Store) lockPath(id string) string { return s.Path(id, "record.lock") }

// Update changes a record under its lock, and returns it as it was written.
func (s Store) Update(ctx context.Context, id string, change func(*Record) error) (Record, error) {
	lock, err := acquire(ctx, s.lockPath(id), time.Minute)
	if err != nil {
		return Record{}, fmt.Errorf("lock the record of %s: %w", id, err)
	}
	defer lock.Close()
	record, err := s.Read(id)
	if err != nil {
		return Record{}, err
	}
	if err := change(&record); err != nil {
		return Record{}, err
	}
	record.UpdatedAt = time.Now().UTC()
	return record, s.write(record, record.Kept)
}

// Replace overwrites a damaged record.
func (s Store) Replace(record Record) error {
	record.Format = Format
	return s.write(record, true)
}

func (s Store) write(record Record, durable bool) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	path := s.Path(record.ID, "record.json")
	err = WriteFile(path, append(data, '\n'), durable)
	if err != nil && (record.State == Destroying || record.State == Destroyed) && overwrite(path, append(data, '\n')) == nil {
		return nil // A full disk has no room for a second file, and a removal is what makes room.
	}
	return err
}

func overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}

// IDs returns the id of every sandbox that has a folder.
func (s Store) IDs() ([]string, error) { return names(filepath.Join(s.Root, "sandboxes")) }

// Live returns the id of every sandbox that has not been destroyed.
func (s Store) Live() ([]string, error) { return names(filepath.Join(s.Root, "live")) }

// Resolve returns the one id that begins with prefix. A live sandbox goes before destroyed ones.
func (s Store) Resolve(prefix string) (string, error) {
	for _, list := range []func() ([]string, error){s.Live, s.IDs} {
		ids, err := list()
		if err != nil {
			return "", err
		}
		var matches []string
		for _, id := range ids {
			if prefix != "" && strings.HasPrefix(id, prefix) {
				matches = append(matches, id)
			}
		}
		if len(matches) == 1 {
			return matches[0], nil
		} else if len(matches) > 1 {
			return "", fmt.Errorf("%w: %q could be %s; give more of the id", ErrUnknown, prefix, strings.Join(matches, " or "))
		}
	}
	return "", fmt.Errorf("%w: %q; `cuebox ls` lists them", ErrUnknown, prefix)
}

// Forget removes a sandbox's record and logs.
func (s Store) Forget(id string) error {
	return errors.Join(
		robustio.RemoveAll(s.Logs(id)), robustio.RemoveAll(s.lockPath(id)), robustio.RemoveAll(s.Path(id)), robustio.RemoveAll(s.livePath(id)),
	)
}

func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		if _, err := hex.DecodeString(entry.Name()); err == nil {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}
