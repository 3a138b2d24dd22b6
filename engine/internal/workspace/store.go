package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// The folders of a store. A workspace moves between the first three by renaming,
// which is all the locking that processes need among themselves.
const (
	liveDir    = "live"
	poolDir    = "pool"
	trashDir   = "trash"
	journalDir = "journal"
)

// Store keeps workspaces in one folder. Any number of processes may share it.
type Store struct {
	dir    string
	bounds bounds
}

// NewStore returns the store in dir, a folder directly under the state folder. It creates nothing.
func NewStore(dir string) *Store {
	return &Store{dir: pathutil.Resolve(dir), bounds: bounds{copies: 16, bytes: 4 << 30}}
}

// Reflinks reports whether a copy of source in that store would share its blocks. It creates nothing.
func Reflinks(source, storeDir string) bool {
	dir := pathutil.Resolve(storeDir)
	for !exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return mirror.Reflinks(source, dir)
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

// home returns the folder that holds everything about one workspace.
func (s *Store) home(id string) (string, error) {
	if !filepath.IsLocal(id) || filepath.Base(id) != id || id == "." {
		return "", fmt.Errorf("%q is not a sandbox id", id)
	}
	return filepath.Join(s.dir, liveDir, id), nil
}

// claim returns the place for a new workspace, which does not exist yet.
func (s *Store) claim(id string) (string, error) {
	home, err := s.home(id)
	if err != nil {
		return "", err
	}
	if exists(home) {
		return "", fmt.Errorf("sandbox %s already has a workspace", id)
	}
	return home, os.MkdirAll(filepath.Dir(home), 0o700)
}

// Create makes a workspace, out of a pooled copy of the same source if there is one.
func (s *Store) Create(ctx context.Context, id string, options Options) (*Workspace, error) {
	options, strategy, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	home, err := s.claim(id)
	if err != nil {
		return nil, err
	}
	planned := record{Format: recordFormat, Options: options, Root: strategy.root()}
	for reused := s.takePooled(planned, home); ; reused = false {
		w := &Workspace{store: s, home: home, record: planned}
		err := w.create(ctx, strategy)
		if err == nil {
			return w, nil
		}
		err = errors.Join(err, s.discard(home))
		// Whatever is wrong with a pooled copy must not fail a run.
		if !reused || ctx.Err() != nil {
			return nil, fmt.Errorf("create the workspace: %w", err)
		}
	}
}

// Open returns a workspace that any process created earlier, or ErrNotFound.
func (s *Store) Open(id string) (*Workspace, error) {
	home, err := s.home(id)
	if err != nil {
		return nil, err
	}
	r, err := readRecord(home)
	if errors.Is(err, fs.ErrNotExist) && exists(filepath.Join(home, treeDir)) {
		return nil, fmt.Errorf("the workspace's record %s is missing", filepath.Join(home, recordFile))
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !r.Ready {
		return nil, fmt.Errorf("%s: %w", id, ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return &Workspace{store: s, home: home, record: r}, nil
}

// Tree returns the folder that holds a workspace's files, whether or not it can be opened.
func (s *Store) Tree(id string) string { return filepath.Join(s.dir, liveDir, id, treeDir) }

// Release removes or pools a workspace, whatever state it is in; one that is gone is no error.
// After a *ForeignError the workspace is still there: reclaim those folders and call Release again.
func (s *Store) Release(ctx context.Context, id string) error {
	home, err := s.home(id)
	if err != nil || !exists(home) {
		return err
	}
	if err := s.recoverFor(ctx, id); err != nil {
		return err
	}
	r, err := readRecord(home)
	if err != nil || r.Shared {
		tree := filepath.Join(home, treeDir)
		if paths, err := findForeign(tree, blocksRemoval); err != nil {
			return err
		} else if len(paths) > 0 {
			return &ForeignError{Dir: tree, Paths: paths}
		}
	}
	if err != nil || !r.Ready || r.Strategy == None || !exists(s.Tree(id)) || s.addToPool(r, home) != nil {
		return s.discard(home)
	}
	return nil
}
