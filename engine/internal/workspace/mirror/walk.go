package mirror

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Visit is called for an entry with the open folder that holds it. It may return fs.SkipDir.
type Visit func(parent *os.Root, rel string, info fs.FileInfo) error

// Walk visits everything below a folder, in order of name, parents first. It enters no link.
// Unlike fs.WalkDir it takes names that are not UTF-8.
func Walk(dir string, visit Visit) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return walk(root, "", visit)
}

func walk(parent *os.Root, dir string, visit Visit) error {
	entries, err := List(parent, ".")
	if err != nil {
		return at(dir, ignoreMissing(err))
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	for _, info := range entries {
		rel := join(dir, info.Name())
		err := visit(parent, rel, info)
		if err == nil && info.IsDir() {
			err = descend(parent, rel, info, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return at(rel, err)
		}
	}
	return nil
}

func descend(parent *os.Root, rel string, info fs.FileInfo, visit Visit) error {
	dir, err := parent.OpenRoot(info.Name())
	if err != nil {
		return ignoreMissing(err)
	}
	defer dir.Close()
	return walk(dir, rel, visit)
}

// Size adds up the files below a folder, as far as it can read them.
func Size(dir string) int64 {
	var size int64
	_ = Walk(dir, func(parent *os.Root, _ string, info fs.FileInfo) error {
		switch {
		case !info.IsDir():
			size += info.Size()
		case isMount(parent, info) || !Readable(parent, info):
			return fs.SkipDir
		}
		return nil
	})
	return size
}
