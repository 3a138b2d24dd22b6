package state

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// WriteFile replaces a file so that a reader sees the old content or the new,
// never a part. With durable the new content also survives a power cut.
func WriteFile(path string, data []byte, durable bool) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = robustio.Rename(file.Name(), path) // which outlasts a reader on Windows
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
