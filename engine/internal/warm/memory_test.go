package warm

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
)

func TestAMemoryOfFormat1IsReadWhole(t *testing.T) {
	file := filepath.Join("testdata", "format1", "reuse.json")
	m, err := readMemory(file)
	assert.NilError(t, err)
	read, err := json.Marshal(m)
	assert.NilError(t, err)
	stored, err := os.ReadFile(file)
	assert.NilError(t, err)
	var want bytes.Buffer
	assert.NilError(t, json.Compact(&want, stored))
	assert.Equal(t, string(read), want.String())
}

func TestAMemoryThatCannotBeTrustedIsRefused(t *testing.T) {
	for content, want := range map[string]string{`{"format": 2}`: "has format 2", `{"format": 1, "busy": 3}`: "is damaged", "": "is damaged"} {
		file := filepath.Join(t.TempDir(), "reuse.json")
		assert.NilError(t, os.WriteFile(file, []byte(content), 0o600))
		_, err := readMemory(file)
		assert.ErrorContains(t, err, want)
	}
}
