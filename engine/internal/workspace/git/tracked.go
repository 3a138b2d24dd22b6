package git

import (
	"context"
	"path"
	"slices"
)

// manyPaths is how many paths [IgnoredYetTracked] returns before it names their folders instead.
const manyPaths = 64

// IgnoredYetTracked returns the files under dir that git tracks although its patterns ignore them,
// or folders that hold them all. Without a repository or the git program there are none.
func IgnoredYetTracked(ctx context.Context, dir string) []string {
	if _, ok := Find(dir); !ok {
		return nil
	}
	out, _ := Repo{Dir: dir}.run(ctx, "ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
	paths := records(out)
	for shortened := true; shortened && len(paths) > manyPaths; {
		shortened = false
		for i, file := range paths {
			if folder := path.Dir(file); folder != "." {
				paths[i], shortened = folder, true
			}
		}
		slices.Sort(paths)
		paths = slices.Compact(paths)
	}
	return paths
}
