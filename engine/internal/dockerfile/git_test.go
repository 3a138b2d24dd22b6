package dockerfile_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/dockerfile"
)

func TestGitAdvice(t *testing.T) {
	for output, advised := range map[string]bool{
		`failed to compute cache key: "/.git" not found`:                       true,
		"cat: can't open '/src/.git/HEAD': No such file or directory":          true,
		"fatal: not a git repository (or any of the parent directories)":       true,
		"LookupError: setuptools-scm was unable to detect version for /app.":   true,
		"fatal: bad object HEAD":                                               true,
		"fatal: unable to access 'https://example.com/tool.git/': no route":    false,
		`failed to compute cache key: "/.gitignore" and "/.github" are absent`: false,
	} {
		assert.Check(t, (dockerfile.GitAdvice("copy_on_write", output) != "") == advised, output)
		assert.Check(t, dockerfile.GitAdvice("none", output) == "", output)
	}
}
