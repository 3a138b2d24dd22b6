package cli

import (
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/cmd/internal/manual"
	"github.com/cuebox/cuebox/cmd/internal/shim"
)

func TestGeneratedFilesAreInStep(t *testing.T) {
	root, err := filepath.Abs("../../..")
	assert.NilError(t, err)
	for name, content := range map[string]string{"docs/cli.md": manual.Markdown(reference()), "Makefile": shim.Makefile()} {
		assert.Check(t, golden.String(content, filepath.Join(root, name)), "`just docs` writes %s anew", name)
	}
}
