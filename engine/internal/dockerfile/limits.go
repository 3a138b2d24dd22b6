package dockerfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/cuebox/cuebox/spec"
)

// The bounds of a Dockerfile and of an ignore file.
const (
	maxSize  = 4 << 20
	maxLines = 20_000
	// maxExpansion bounds all that a Dockerfile's arguments expand to.
	maxExpansion = 16 << 20
)

func beyondLimit(file string, line int, message string) error {
	return spec.Problems{{Pos: spec.Position{File: file, Line: line}, Message: message}}
}

// readFile returns the content of a Dockerfile or an ignore file, which is called name in a message.
func readFile(path, name string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(text) > maxSize || bytes.Count(text, []byte("\n")) > maxLines {
		return nil, beyondLimit(name, 0, fmt.Sprintf("the file is larger than the limit of %d MiB or %d lines", maxSize>>20, maxLines))
	}
	return text, err
}

// arguments holds the values of the ARGs before the first stage.
type arguments map[string]string

func (a arguments) Get(name string) (string, bool) {
	value, ok := a[name]
	return value, ok
}

// Keys is not needed to expand a word.
func (arguments) Keys() []string { return nil }

var reference = regexp.MustCompile(`\$\{?([\pL\pN_]+)(//)?`)

// expansion returns an upper bound, in bytes, on the work of expanding a word.
func (a arguments) expansion(word string) float64 {
	// Each level of ${A:-${B:-...}} is copied once more, and ${A//x/y} may put y in place of each byte of A.
	size, factor := float64(len(word))*float64(1+strings.Count(word, "${")), 1.0
	for _, match := range reference.FindAllStringSubmatch(word, -1) {
		length := float64(len(a[match[1]]))
		if size += length; match[2] != "" {
			factor *= length + 1
		}
	}
	return size * factor
}
