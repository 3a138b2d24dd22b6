package credentials

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/internal/environ"
)

// A process that leads a session of its own has no terminal to prompt on.
func TestAHelperCannotPrompt(t *testing.T) {
	dir := t.TempDir()
	assert.NilError(t, os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte(`#!/bin/sh
read -r pid name state parent group session rest </proc/$$/stat
echo "{\"Username\": \"$pid\", \"Secret\": \"$session\"}"
`), 0o700))
	login, err := askHelper(t.Context(), environ.Env{"PATH=" + dir}, "test", "registry.test")
	assert.NilError(t, err)
	assert.Assert(t, login.Username != "" && login.Username == login.Password, "process %s is in session %s", login.Username, login.Password)
}
