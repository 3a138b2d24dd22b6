package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

var errMounted = errors.New("something is mounted there; unmount it first")

// Remove deletes an entry of a folder with all below it, read-only folders too.
// It enters no link and no mount, and deletes what it can before it reports a failure.
func Remove(parent *os.Root, name string) error {
	err := parent.Remove(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, _ := Lstat(parent, name)
	if info == nil || !info.IsDir() {
		return err
	}
	if isMount(parent, info) {
		return &PathError{filepath.Join(parent.Name(), name), errMounted}
	}
	if info.Mode()&0o700 != 0o700 {
		_ = parent.Chmod(name, 0o700) // If this matters, the next step says so.
	}
	if err := empty(parent, name); err != nil {
		return err
	}
	return ignoreMissing(parent.Remove(name))
}

func empty(parent *os.Root, name string) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return ignoreMissing(err)
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if failure := Remove(dir, entry.Name()); err == nil {
			err = failure
		}
	}
	return ignoreMissing(err)
}

// RemoveAll is Remove for a path.
func RemoveAll(path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return ignoreMissing(err)
	}
	defer parent.Close()
	return Remove(parent, filepath.Base(path))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
