package environ

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DockerConfig returns a path below the folder of Docker's client settings, or nothing.
func (e Env) DockerConfig(elem ...string) string {
	return cmp.Or(e.Under("DOCKER_CONFIG", elem...), e.Home(".docker", filepath.Join(elem...)))
}

// PodmanConfig returns the path of one of the user's Podman settings files, or nothing.
func (e Env) PodmanConfig(file string) string {
	return cmp.Or(
		e.Under("XDG_CONFIG_HOME", "containers", file),
		e.Under("APPDATA", "containers", file),
		e.Home(".config", "containers", file),
	)
}

// ReadJSON decodes a settings file, in UTF-8 or UTF-16. One that is missing or empty leaves into alone.
func ReadJSON[T any](path string, into *T) error {
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	if err == nil && strings.TrimSpace(text) != "" {
		err = json.Unmarshal([]byte(text), into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}
