package spec_test

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/fs"

	"github.com/cuebox/cuebox/spec"
)

const lockOfFormat1 = `{
  "format": 1,
  "images": {
    "docker.io/library/nginx:1.27": "sha256:1111111111111111111111111111111111111111111111111111111111111111",
    "docker.io/library/redis:7": "sha256:2222222222222222222222222222222222222222222222222222222222222222"
  },
  "unpinned": [
    "docker.io/library/mine:latest"
  ]
}
`

func loadWithLock(t *testing.T, lock string) (*spec.Profile, error) {
	t.Helper()
	dir := fs.NewDir(t, "lock", fs.WithFile("cuebox.cue", `profiles: e2e: validate: steps: test: run: "true"`), fs.WithFile(spec.LockFile, lock))
	loaded, err := spec.Load(t.Context(), dir.Path(), spec.Options{})
	if err != nil {
		return nil, err
	}
	return loaded.Profile(t.Context(), "")
}

func TestALockOfFormat1ReadsAndIsWrittenBackTheSame(t *testing.T) {
	for _, saved := range []string{lockOfFormat1, "\ufeff" + strings.ReplaceAll(lockOfFormat1, "\n", "\r\n")} {
		profile, err := loadWithLock(t, saved)
		assert.NilError(t, err)
		assert.Equal(t, string(profile.Lock.Encode()), lockOfFormat1)
	}
}

func TestALockThatCannotBeTrustedIsRefused(t *testing.T) {
	for lock, want := range map[string]string{
		"<<<<<<< HEAD":                           "cuebox.lock: it is damaged",
		`{}`:                                     "it names no format",
		`{"format": 2, "images": []}`:            "use a newer cuebox",
		`{"format": 1, "images": {"a": "1.27"}}`: "the pin of a is not a digest",
	} {
		_, err := loadWithLock(t, lock)
		assert.ErrorContains(t, err, want)
	}
}
