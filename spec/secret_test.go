package spec_test

import (
	"os"
	"path/filepath"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/spec"
)

func TestASecretFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	root := t.TempDir()
	read := func(content string) (string, error) {
		assert.NilError(t, os.WriteFile(filepath.Join(root, "token"), []byte(content), 0o600))
		return spec.ReadSecretFile(root, "token")
	}
	for content, want := range map[string]string{
		"  pé  \n":                          "  pé  ",
		"pé\n":                              "pé",
		"\ufeffpé\r\n":                      "pé",
		"\xff\xfep\x00\xe9\x00\r\x00\n\x00": "pé",
		"\xfe\xff\x00p\x00\xe9":             "pé",
		"p\xe9":                             "p\xe9",
		"one\r\ntwo\r\n":                    "one\r\ntwo",
	} {
		got, err := read(content)
		assert.NilError(t, err)
		assert.Check(t, got == want, "%q gives %q", content, got)
	}
	_, err := read("key\x00material")
	assert.ErrorContains(t, err, "token is not text")
	_, err = spec.ReadSecretFile(root, "tokens")
	assert.ErrorContains(t, err, `did you mean "token"?`)
	_, err = spec.ReadSecretFile(root, ".")
	assert.ErrorContains(t, err, "is a folder")
}
