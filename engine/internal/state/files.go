package state

import (
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/runners/atomicfile"
)

// WriteFile replaces a file that only its owner may read, as atomicfile.Write does.
func WriteFile(path string, data []byte, durable bool) error {
	return atomicfile.Write(path, data, 0o600, durable)
}

// CreateFile creates or empties a file, in private folders that it makes as needed.
func CreateFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.Create(path)
}
