package spec

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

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
	case strings.HasPrefix(file+"/", "../"):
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
