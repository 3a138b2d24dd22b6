package redo

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/plan"
)

// Describe words a change to some files.
func Describe(files []string) string {
	switch len(files) {
	case 0:
		return "files changed"
	case 1:
		return files[0] + " changed"
	}
	return fmt.Sprintf("%s and %d more changed", files[0], len(files)-1)
}

// Matches reports whether one of the globs matches the file, or a folder above it.
func Matches(globs []string, file string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = path.Clean(glob)
		top := strings.TrimSuffix(glob, "/**")
		return glob == "." || path.Base(top) == ".." && pathutil.Within(file, top) || doublestar.MatchUnvalidated(glob, file) || doublestar.MatchUnvalidated(glob+"/**", file)
	})
}

// Covers reports whether a rule applies to a file.
func Covers(rule plan.WatchRule, file string) bool {
	relative := strings.TrimPrefix(file, rule.Path+"/")
	return pathutil.Within(file, rule.Path) && !Matches(rule.Ignore, relative) && (len(rule.Include) == 0 || Matches(rule.Include, relative))
}

func filter(files []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !keep(file) })
}
