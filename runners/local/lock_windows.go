package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/hostwide"
)

// fileLock is a file opened without sharing. Unlike a byte-range lock, that passes to a child with the handle.
type fileLock struct{ file *os.File }

func lock(name string) (*fileLock, error) {
	folder, err := windows.KnownFolderPath(windows.FOLDERID_ProgramData, 0)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(folder, hostwide.LockFile(name))
	wide, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(wide, windows.GENERIC_READ, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, runners.ErrConflict
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &fileLock{os.NewFile(uintptr(handle), path)}, nil
}

func (l *fileLock) File() *os.File { return l.file }

func (l *fileLock) Close() error {
	if err := l.file.Close(); err != nil && !errors.Is(err, os.ErrClosed) {
		return err
	}
	_ = os.Remove(l.file.Name()) // It fails, as it should, if the next holder has the file open.
	return nil
}
