// Package ignore decides which paths git would ignore. It needs the git program only to know which are tracked.
package ignore

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
)

// File is the name of a folder's list of patterns.
const File = ".gitignore"

// Rules is what a repository says about the ignored files of one of its folders, besides the
// .gitignore files in that folder. The zero value stands for no repository.
type Rules struct {
	// Top is the repository's folder, and Prefix the path from there: "" or ending in a slash.
	Top, Prefix string

	outer   string
	tracked map[string]bool // files and their folders, from the top; never ignored
}

// Of returns the rules for a folder. The tracked files are those of a commit, or of the index if that is "".
func Of(ctx context.Context, dir, commit string) *Rules {
	repo, ok := git.Find(dir)
	if !ok {
		return &Rules{}
	}
	parts, _ := repo.Parts(ctx, commit) // Without git, the patterns alone decide.
	rules := OfParts(ctx, repo, parts)
	if rel, _ := filepath.Rel(repo.Dir, dir); rel != "." {
		if rel = filepath.ToSlash(rel); rules.In(repo.Dir)(rel, true) {
			return &Rules{} // A folder that the repository ignores is a project of its own.
		}
		rules.Prefix = rel + "/"
	}
	return rules
}

// OfParts returns the rules for the top of a repository that has these parts.
func OfParts(ctx context.Context, repo git.Repo, parts []git.Part) *Rules {
	rules := &Rules{Top: repo.Dir, outer: repo.Excludes(ctx), tracked: map[string]bool{}}
	for _, part := range parts {
		for _, entry := range part.Entries {
			for rel := part.Path + entry.Path; rel != "." && !rules.tracked[rel]; rel = path.Dir(rel) {
				rules.tracked[rel] = true
			}
		}
	}
	return rules
}

// Test reports whether a slash-separated path is ignored. Goroutines may share it.
type Test func(rel string, isDir bool) bool

// In returns the test for the paths in the folder or a copy of it. It reads each .gitignore once, from the first root that has it.
func (r *Rules) In(roots ...string) Test {
	m := newMatcher(r.outer, func(dir string) string {
		for _, root := range roots {
			file := filepath.Join(r.Top, dir, File)
			if rel, inside := strings.CutPrefix(dir+"/", r.Prefix); inside {
				file = filepath.Join(root, rel, File)
			}
			if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
				text, _ := os.ReadFile(file) // Like git, we go on without one that cannot be read.
				return string(text)
			}
		}
		return ""
	})
	return func(rel string, isDir bool) bool {
		rel = r.Prefix + rel
		return !r.tracked[rel] && m.ignored(rel, isDir)
	}
}
