package mirror

import (
	"io/fs"
	"math"
	"reflect"
	"slices"
	"testing"

	"gotest.tools/v3/assert"
)

func sampleIndex() *Node {
	stamp := Stamp{Inode: math.MaxUint64, Size: 4096, Modified: math.MinInt64, Changed: math.MaxInt64}
	return &Node{Mode: fs.ModeDir | 0o755, Children: map[string]*Node{
		"not\xffUTF-8\n": {Mode: fs.ModeSetuid | 0o700, From: stamp, To: Stamp{1, 2, 3, 4}},
		"gone":           {},
		"folder":         {Mode: fs.ModeDir, Children: map[string]*Node{"link": {Mode: fs.ModeSymlink, Target: "../gone"}}},
	}}
}

func TestIndexSurvivesEncoding(t *testing.T) {
	decoded, ok := decodeIndex(encodeIndex(sampleIndex()))
	assert.Assert(t, ok)
	assert.Assert(t, reflect.DeepEqual(decoded, sampleIndex()))
}

func TestDamagedIndexIsRefused(t *testing.T) {
	data := encodeIndex(sampleIndex())
	for i := range data {
		_, ok := decodeIndex(data[:i])
		assert.Assert(t, !ok, "cut at byte %d", i)
		changed := slices.Clone(data)
		changed[i] ^= 1
		_, ok = decodeIndex(changed)
		assert.Assert(t, !ok, "changed at byte %d", i)
	}
}

func TestDecoderNeverReadsPastTheEnd(t *testing.T) {
	data := appendNode(nil, sampleIndex())
	for i := range data {
		d := decoder{rest: data[:i]}
		d.node(&Node{})
		assert.Assert(t, d.damaged, "cut at byte %d", i)
	}
}
