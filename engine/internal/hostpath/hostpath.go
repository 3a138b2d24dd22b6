// Package hostpath says where a path of this machine leads, for holding it to a list of folders.
package hostpath

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Within reports whether a path is one of the folders or lies in one. All are clean and slash-separated.
func Within(file string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		return strings.HasPrefix(file+"/", strings.TrimSuffix(folder, "/")+"/")
	})
}

// Real resolves the links in an absolute path, as far as it exists, and returns it slash-separated.
func Real(file string) string {
	const maxLinks = 40
	file, rest := filepath.FromSlash(file), ""
	for links := 0; ; {
		if resolved, err := filepath.EvalSymlinks(file); err == nil {
			return filepath.ToSlash(filepath.Join(resolved, rest))
		}
		parent := filepath.Dir(file)
		switch target, err := os.Readlink(file); {
		case err == nil && links < maxLinks: // it leads to something that is yet to be made
			if links, file = links+1, target; !filepath.IsAbs(target) {
				dir, _ := filepath.EvalSymlinks(parent) // it exists, since it holds the link
				file = filepath.Join(dir, target)
			}
		case parent == file:
			return filepath.ToSlash(filepath.Join(file, rest))
		default:
			file, rest = parent, filepath.Join(filepath.Base(file), rest)
		}
	}
}
