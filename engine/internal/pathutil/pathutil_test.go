package pathutil_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
)

func TestWithin(t *testing.T) {
	for _, test := range []struct {
		file, folder string
		want         bool
	}{
		{"/a", "/a", true}, {"/a/b", "/a", true}, {"/ab", "/a", false}, {"/a", "/", true}, {"a", "/", false},
		{"a/b", "a", true}, {"a", "a/b", false}, {"a", "", false},
		{"a", ".", true}, {"..a", ".", true}, {"..", ".", false}, {"../a", ".", false}, {"/a", ".", false},
		{"a", "..", true}, {"../a", "..", true}, {"../../a", "..", false}, {"../../a", "../..", true}, {"a", "../b", false},
	} {
		assert.Check(t, pathutil.Within(test.file, test.folder) == test.want, "%+v", test)
	}
}
