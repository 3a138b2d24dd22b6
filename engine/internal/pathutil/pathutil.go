// Package pathutil answers the questions about paths and globs that several packages have.
package pathutil

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Within reports whether a path is one of the folders or lies in one. All are clean and slash-separated.
// The folders "." and "../.." hold every relative path that does not lead higher still.
func Within(file string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		if folder == "." || path.Base(folder) == ".." {
			return !path.IsAbs(file) && !strings.HasPrefix(file+"/", path.Join(folder, "..")+"/")
		}
		return strings.HasPrefix(file+"/", strings.TrimSuffix(folder, "/")+"/")
	})
}

// Overlap reports whether one of two paths is [Within] the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// Subfolder returns the slash-separated path to dir from the folder above it that up leads to, as "../.." does.
func Subfolder(dir, up string) string {
	way, _ := filepath.Rel(filepath.Join(dir, up), dir) // one lies in the other
	return filepath.ToSlash(way)
}

// GlobBase returns the folder before a glob's first wildcard, or the whole path if it has none.
func GlobBase(glob string) string {
	if glob = path.Clean(glob); strings.ContainsAny(glob, `*?[{\`) {
		glob, _ = doublestar.SplitPattern(glob)
	}
	return glob
}

// IsPlaceholder reports whether a file of this name is there only to make git keep its folder.
func IsPlaceholder(name string) bool {
	return name == ".gitkeep" || name == ".keep" || name == ".gitignore"
}

// IsBlank reports whether a folder is missing, or holds nothing but placeholders.
func IsBlank(folder string) bool {
	entries, err := os.ReadDir(folder)
	isContent := func(entry fs.DirEntry) bool { return !IsPlaceholder(entry.Name()) }
	return errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(entries, isContent)
}

// Resolve makes a path absolute and resolves the links in as much of it as exists.
func Resolve(file string) string {
	if abs, err := filepath.Abs(file); err == nil {
		file = abs
	}
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		return resolved
	}
	if parent := filepath.Dir(file); parent != file {
		return filepath.Join(Resolve(parent), filepath.Base(file))
	}
	return file
}

// Real is [Resolve] for checking an absolute path against a list: it also follows a link to what
// does not exist yet. The result is slash-separated.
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
