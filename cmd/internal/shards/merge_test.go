package shards

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/event"
)

func TestShardsOfFormat1Merge(t *testing.T) {
	results := Merge([]string{"testdata/format1/2", "testdata/format1/1"})
	assert.Equal(t, len(results), 1)
	assert.Equal(t, results[0].Verdict, event.Passed)
	assert.Equal(t, results[0].Tests[0].Name+results[0].Tests[1].Name, "ab")
	assert.Equal(t, results[0].Outcomes[0].Log, "", "a path that leaves the report is not followed")
}

func TestMergeRefuses(t *testing.T) {
	for _, c := range []struct{ file, from, to, want string }{
		{"shard.json", `"index":2`, `"index":1`, "shard 1/2 appears twice"},
		{"shard.json", `"count":2`, `"count":3`, "is one of 3 shards"},
		{"shard.json", `"index":2`, `"index":9`, "does not match"},
		{"shard.json", `"format":1`, `"format":2`, "has format 2, and this cuebox reads format 1"},
		{"shard.json", `sha256:00`, `sha256:01`, "the project's files differ"},
		{"shard.json", `"all":[{"dir":"."`, `"all":[{"dir":"x"`, "its folders or profiles differ"},
		{"shard.json", `"ran":["b"]`, `"ran":["a"]`, "1 ran in no shard: b"},
		{"shard.json", `"ran":["b"]`, `"ran":["a","b"]`, "1 ran in several shards: a"},
		{"shard.json", `"all":["a","b"]`, `"all":["a","b","c"]`, "had other test files in share 2"},
		{"result.json", `sha256:11`, `sha256:12`, "the plan of e2e differs"},
		{"result.json", `}]}]}`, ``, "is damaged"},
	} {
		dir := t.TempDir()
		assert.NilError(t, os.CopyFS(dir, os.DirFS("testdata/format1/2")))
		data, err := os.ReadFile(filepath.Join(dir, c.file))
		assert.NilError(t, err)
		assert.NilError(t, os.WriteFile(filepath.Join(dir, c.file), []byte(strings.Replace(string(data), c.from, c.to, 1)), 0o644))
		results := Merge([]string{"testdata/format1/1", dir})
		assert.Equal(t, results[0].Verdict, event.Error, c.want)
		assert.Assert(t, strings.Contains(results[0].Failures[0].Message, c.want), results[0].Failures[0].Message)
	}
}
