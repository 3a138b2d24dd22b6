package spec

import (
	"cmp"
	"os"
	"path"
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

// outsidePaths makes paths absolute, and leaves out the relative ones that stay within root.
func outsidePaths(paths []string, root string, environ []string) []string {
	outside := paths[:0:0] // nil stays nil
	for _, written := range paths {
		if file := absolutePath(written, root, environ); file != "" {
			outside = append(outside, file)
		}
	}
	return outside
}

func absolutePath(written, root string, environ []string) string {
	file := path.Clean(filepath.ToSlash(written))
	if rest, ok := strings.CutPrefix(file+"/", "~/"); ok {
		home := cmp.Or(lookUp(environ, "HOME"), lookUp(environ, "USERPROFILE"))
		if home == "" {
			return ""
		}
		return path.Join(filepath.ToSlash(home), rest)
	}
	switch {
	case path.IsAbs(file) || filepath.IsAbs(file):
		return file
	case Within(file, ".."):
		return path.Join(filepath.ToSlash(root), file)
	}
	return ""
}

func lookUp(environ []string, name string) string {
	for _, variable := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func reallyWithin(file string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return Within(RealPath(file), RealPath(folder)) })
}

// RealPath resolves the links in an absolute path, as far as it exists, and returns it slash-separated.
func RealPath(file string) string {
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
