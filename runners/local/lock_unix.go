//go:build unix

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

type fileLock struct {
	file    *os.File
	release sync.Once
}

func lock(name string) (*fileLock, error) {
	path := hostwide.LockPath(name)
	// A holder removes the file as it lets go, so the one we locked may be the wrong one.
	for range 100 {
		file, err := openLockFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			if err = createLockFile(path); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil && isAt(file, path) {
			return &fileLock{file: file}, nil
		}
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return nil, runners.ErrConflict
}

// openLockFile does without O_CREAT, which Linux refuses for another user's file in /tmp.
func openLockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("%s is a symbolic link: remove it", path)
	}
	return file, err
}

// createLockFile makes the file appear already readable by all, whatever the umask.
func createLockFile(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(draft.Chmod(0o444), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func isAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(path)
	return err == nil && os.SameFile(opened, named)
}

func (l *fileLock) File() *os.File { return l.file }

func (l *fileLock) Close() (err error) {
	l.release.Do(func() {
		_ = os.Remove(l.file.Name()) // Another user's file stays, and does no harm.
		err = errors.Join(unix.Flock(int(l.file.Fd()), unix.LOCK_UN), l.file.Close())
	})
	return err
}
