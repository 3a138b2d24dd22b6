package posix

import (
	"testing"

	"gotest.tools/v3/assert"
)

func TestAManifestOfFormat1IsRead(t *testing.T) {
	host := &Host{manifests: "testdata/format1"}
	assert.DeepEqual(t, host.loadManifest("manifest"), map[string]agreed{
		"a\xff": {Local: localFile{Mode: 0o644, Size: 3, ModTime: 4, Link: "b"}, Sum: [32]byte{5}, FarStamp: "6"},
	})
}
