package spec

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cuebox/cuebox/spec/internal/source"
)

// Secret says where a secret comes from: one of Env and File. A profile never
// holds the value; where Compose interpolates one it holds [SecretSymbol].
type Secret struct {
	Name string
	Env  string
	File string
	Pos  Position
}

// SecretSymbol returns the text that stands for a secret's value until a sandbox runs.
//
// Deprecated: It is exported for the engine.
func SecretSymbol(name string) string { return "${CUEBOX_SECRET_" + name + "}" }

// ReadSecretFile returns the secret in a file, whose path may be relative to root. It drops what an
// editor or a shell adds: a byte order mark, UTF-16, and the last line's end. All else is kept.
//
// Deprecated: It is exported for the engine.
func ReadSecretFile(root, file string) (string, error) {
	repository := source.Root(root)
	if err := repository.Check(file); err != nil { // a pipe, above all, could be read only once
		return "", err
	}
	if info, err := os.Stat(repository.Abs(file)); err == nil && info.Size() > maxSecret {
		return "", fmt.Errorf("%s is larger than the limit of %d KiB, so no variable can hold it", repository.Name(file), maxSecret>>10)
	}
	content, err := os.ReadFile(repository.Abs(file))
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err == nil && bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("%s is not text, so no variable can hold it; save it as UTF-8, or encode it with base64", repository.Name(file))
	}
	return strings.TrimRight(string(content), "\r\n"), err
}
