// Package atomicfile replaces a file so that a reader sees the old content or the new, never a part.
//
// The common libraries do not fit: they always sync, which a run cannot afford for each record, and on Windows
// they fail while someone reads the old file.
//
// Deprecated: It is exported for the engine.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// Write is os.WriteFile in one step. With durable, the new content also survives a power cut.
func Write(path string, data []byte, perm fs.FileMode, durable bool) error {
	dir := filepath.Dir(path)
	draft, err := os.OpenFile(filepath.Join(dir, "."+filepath.Base(path)+"-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err == nil && durable {
		err = draft.Sync()
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = robustio.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	if !durable {
		return nil
	}
	// Windows and some filesystems cannot sync a folder, and the file is in place all the same.
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
	return nil
}
