package filewatch

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
)

// scope decides which paths matter, and what the caller calls them.
// Its own paths are absolute and lead through no link.
type scope struct {
	root          string // the folder that is watched
	base          string // the folder that names start from: root, or one below it
	paths, ignore []string
	keep          []string
	git           *ignore.Rules
	given         string // the root as the caller wrote it, from which ".." is counted
	kept          []keptPath
}

// keptPath is a place where a file or folder of Options.Keep is found. A link has two.
type keptPath struct{ path, name string }

// interest is how much a path matters.
type interest int

const (
	pruned  interest = iota
	passage          // a folder that is watched only for something in it
	watched
)

func newScope(options Options) (*scope, error) {
	given, err := filepath.Abs(options.Root)
	if err != nil {
		return nil, fmt.Errorf("cannot watch %s: %w", options.Root, err)
	}
	if _, err := os.ReadDir(given); err != nil {
		return nil, fmt.Errorf("cannot watch %s: %w", options.Root, err)
	}
	s := &scope{root: filepath.Join(pathutil.Resolve(given), options.Above), base: pathutil.Resolve(given), given: given, keep: options.Keep, git: cmp.Or(options.Git, &ignore.Rules{})}
	if s.paths, err = cleanGlobs(options.Paths); err != nil {
		return nil, err
	}
	if s.ignore, err = cleanGlobs(options.Ignore); err != nil {
		return nil, err
	}
	s.resolveLinks()
	return s, nil
}

// cleanGlobs returns globs that also match all under what the given ones match.
func cleanGlobs(globs []string) ([]string, error) {
	var clean []string
	for _, glob := range globs {
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("cannot watch: %q is not a valid pattern; close its brackets, or escape them with \\", glob)
		}
		glob = strings.TrimSuffix(path.Clean(glob), "/**")
		clean = append(clean, glob, path.Join(glob, "**"))
	}
	return clean, nil
}

// resolveLinks finds where the kept paths lead, and reports whether that has changed.
func (s *scope) resolveLinks() bool {
	var kept []keptPath
	for _, name := range s.keep {
		file := absolute(s.given, name)
		name = path.Clean(filepath.ToSlash(name))
		link := filepath.Join(pathutil.Resolve(filepath.Dir(file)), filepath.Base(file))
		kept = append(kept, keptPath{link, name}, keptPath{pathutil.Resolve(file), name})
	}
	kept = slices.Compact(kept)
	changed := !slices.Equal(kept, s.kept)
	s.kept = kept
	return changed
}

// tops returns the folders from which all that matters can be reached.
func (s *scope) tops() []string {
	tops := []string{s.root}
	for _, k := range s.kept {
		if _, inside := below(s.root, k.path); !inside {
			top := filepath.Dir(k.path)
			for !exists(top) && top != filepath.Dir(top) {
				top = filepath.Dir(top)
			}
			tops = append(tops, top)
		}
	}
	slices.Sort(tops)
	return slices.Compact(tops)
}

func (s *scope) interestIn(file string, isFolder bool, gitIgnores ignore.Test) interest {
	fromRoot, inside := below(s.root, file)
	if _, holdsBase := below(file, s.base); inside && holdsBase {
		return passage
	}
	name := s.nameOf(file)
	if inside && matchesAny(s.ignore, name) {
		return pruned
	}
	least := pruned
	for _, k := range s.kept {
		if rest, ok := below(k.path, file); ok && !IsScratch(rest) && !matchesAny(s.ignore, path.Join(k.name, rest)) {
			return watched
		}
		if _, ok := below(file, k.path); ok && isFolder {
			least = passage
		}
	}
	switch {
	case !inside || IsScratch(name) || gitIgnores(fromRoot, isFolder):
		return least
	case len(s.paths) == 0 || matchesAny(s.paths, name):
		return watched
	case isFolder && slices.ContainsFunc(s.paths, func(glob string) bool { return couldHold(name, glob) }):
		return passage
	default:
		return least
	}
}

func (s *scope) nameOf(file string) string {
	if name, inside := below(s.base, file); inside {
		return name
	}
	name, _ := filepath.Rel(s.base, file) // empty on another drive, where only kept paths lie
	return filepath.ToSlash(name)
}

// names returns what the caller calls a file: more than one thing if a kept link leads to it.
func (s *scope) names(file string) []string {
	var names []string
	if _, inside := below(s.root, file); inside {
		names = append(names, s.nameOf(file))
	}
	for _, k := range s.kept {
		if rest, ok := below(k.path, file); ok {
			names = append(names, path.Join(k.name, rest))
		}
	}
	return names
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// couldHold reports whether something under folder might match glob.
func couldHold(folder, glob string) bool {
	base, _ := doublestar.SplitPattern(glob)
	return base == "." || strings.HasPrefix(base+"/", folder+"/") || strings.HasPrefix(folder, base+"/")
}

// IsScratch reports whether a slash-separated path is git's own, or a scratch file of an editor or a file manager.
func IsScratch(file string) bool {
	for name := range strings.SplitSeq(file, "/") {
		if isScratchName(name) {
			return true
		}
	}
	return false
}

func isScratchName(name string) bool {
	switch name {
	case ".git", ".DS_Store", "4913": // Vim makes 4913 to see whether it can write.
		return true
	}
	for _, affixes := range [...][2]string{
		{"", "~"}, {".", ".swp"}, {".", ".swo"}, {".", ".swx"}, {".", ".swpx"}, // Vim
		{".#", ""}, {"#", "#"}, // Emacs
		{"", "___jb_tmp___"}, {"", "___jb_old___"}, // JetBrains
		{".", ".kate-swp"}, {".goutputstream-", ""}, {"", ".crswap"},
	} {
		if strings.HasPrefix(name, affixes[0]) && strings.HasSuffix(name, affixes[1]) {
			return true
		}
	}
	return false
}

// below returns the slash-separated path from folder to file, if file is folder or lies under it.
func below(folder, file string) (string, bool) {
	rest, ok := strings.CutPrefix(file, folder)
	switch {
	case !ok:
		return "", false
	case rest == "":
		return ".", true
	case os.IsPathSeparator(rest[0]):
		return filepath.ToSlash(rest[1:]), true
	default:
		return filepath.ToSlash(rest), os.IsPathSeparator(folder[len(folder)-1])
	}
}

func absolute(folder, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(folder, name)
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}
