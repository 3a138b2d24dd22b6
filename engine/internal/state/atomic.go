package state

import "github.com/cuebox/cuebox/runners/atomicfile"

// WriteFile replaces a file that only its owner may read, as atomicfile.Write does.
func WriteFile(path string, data []byte, durable bool) error {
	return atomicfile.Write(path, data, 0o600, durable)
}
