package filewatch

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"
)

// readTree returns the files at or under name, with their contents.
func readTree(root, name string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(root), name, func(path string, _ fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(filepath.Join(root, path)); err == nil && !strings.HasPrefix(path, "marker") {
			files[path] = string(data)
		}
		return nil
	})
	return files
}

// A copy that is updated only where the watcher points must stay equal to the tree.
func TestNoEditIsLost(t *testing.T) {
	bothWays(t, func(t *testing.T, options Options) {
		rounds := 30
		if options.Poll {
			rounds = 5
		}
		f := newFixture(t)
		f.start(options)
		names, mirror := rapid.StringMatching(`[ab](/[ab]){0,3}`), map[string]string{}
		for round := range rounds {
			// Many of these edits are impossible and fail, which is as good as any other outcome.
			for i, edit := range rapid.SliceOfN(rapid.IntRange(0, 4), 30, 30).Example(round) {
				seed := 2 * (100*round + i)
				from, to := f.path(names.Example(seed)), f.path(names.Example(seed+1))
				_ = os.MkdirAll(filepath.Dir(to), 0o755)
				switch edit {
				case 0, 1:
					_ = os.WriteFile(to, fmt.Append(nil, seed), 0o644)
				case 2, 3:
					_ = os.Rename(from, to)
				default:
					_ = os.RemoveAll(from)
				}
			}
			batch := f.drain()
			assert.Assert(t, !batch.Rescan)
			for _, name := range batch.Paths {
				maps.DeleteFunc(mirror, func(path, _ string) bool { return strings.HasPrefix(path+"/", name+"/") })
				maps.Copy(mirror, readTree(f.root, name))
			}
			assert.DeepEqual(t, mirror, readTree(f.root, "."))
		}
	})
}
