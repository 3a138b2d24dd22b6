package mirror

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// writer copies single files, by reflink until the filesystem turns one down.
type writer struct{ noReflinks atomic.Bool }

// put copies the named file between two folders. have describes what is there now, if anything.
func (w *writer) put(from, to *os.Root, name string, want, have fs.FileInfo, inPlace bool) error {
	in, err := Open(from, name)
	if err != nil {
		return err
	}
	defer in.Close()

	// A file with a second name may be someone else's under that name.
	inPlace = inPlace && have != nil && have.Mode().IsRegular() && linkCount(have) == 1 && to.Chmod(name, have.Mode()|0o200) == nil
	if inPlace {
		err = fill(to, name, os.O_TRUNC, in, want.Mode())
	}
	if !inPlace || errors.Is(err, syscall.ETXTBSY) { // A running program can only be replaced.
		if have != nil {
			if err := Remove(to, name); err != nil {
				return err
			}
		}
		err = w.create(to, name, in, want.Mode())
	}
	if err != nil {
		return err
	}
	return to.Chtimes(name, time.Time{}, want.ModTime())
}

func (w *writer) create(to *os.Root, name string, in *os.File, mode fs.FileMode) error {
	if !w.noReflinks.Load() {
		if reflink(in, to, name) == nil {
			return to.Chmod(name, mode)
		}
		w.noReflinks.Store(true)
	}
	return fill(to, name, os.O_CREATE|os.O_EXCL, in, mode)
}

func fill(to *os.Root, name string, flag int, in *os.File, mode fs.FileMode) error {
	out, err := to.OpenFile(name, os.O_WRONLY|nonBlocking|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(mode), out.Close())
}

func putLink(to *os.Root, name, target string, want, have fs.FileInfo) error {
	if have != nil {
		if current, err := to.Readlink(name); err == nil && current == target && have.ModTime().Equal(want.ModTime()) {
			return nil
		}
		if err := Remove(to, name); err != nil {
			return err
		}
	}
	if err := to.Symlink(target, name); err != nil {
		return err
	}
	return SetLinkTime(filepath.Join(to.Name(), name), want.ModTime())
}

// Open opens a file for reading. It does not hang if a FIFO has taken the file's place.
func Open(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|nonBlocking, 0)
}

// Digest returns the SHA-256 of a file.
func Digest(root *os.Root, name string) (*[sha256.Size]byte, error) {
	f, err := Open(root, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return nil, err
	}
	return (*[sha256.Size]byte)(hash.Sum(nil)), nil
}
