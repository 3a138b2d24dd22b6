package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// ignoreRules is what a repository says about ignored files, besides the .gitignore files of a tree.
// The zero value stands for no repository.
type ignoreRules struct {
	top     string
	prefix  string // from top to the tree's root: "" or ending in a slash
	outer   string
	tracked map[string]bool // files and their folders, from top; never ignored
}

func newIgnoreRules(ctx context.Context, repo git.Repo, root string, parts []git.Part) *ignoreRules {
	rules := &ignoreRules{top: repo.Dir, outer: repo.Excludes(ctx), tracked: map[string]bool{}}
	for _, part := range parts {
		for _, entry := range part.Entries {
			for rel := part.Path + entry.Path; rel != "." && !rules.tracked[rel]; rel = path.Dir(rel) {
				rules.tracked[rel] = true
			}
		}
	}
	if rel, _ := relativeTo(repo.Dir, root); rel != "." {
		if rules.in(repo.Dir)(rel, true) {
			return &ignoreRules{} // A folder that the repository ignores is a project of its own.
		}
		rules.prefix = rel + "/"
	}
	return rules
}

func (w *Workspace) ignoreRules(ctx context.Context) *ignoreRules {
	repo, ok := git.Find(w.record.Root)
	if !ok {
		return &ignoreRules{}
	}
	var pinned string
	if w.record.Ref != "" {
		pinned = w.record.Commit
	}
	parts, _ := repo.Parts(ctx, pinned) // Without git, the patterns alone decide.
	return newIgnoreRules(ctx, repo, w.record.Root, parts)
}

// in returns the test for paths that are ignored by the .gitignore files under root.
func (r *ignoreRules) in(root string) func(rel string, isDir bool) bool {
	matcher := ignore.New(r.outer, func(dir string) string {
		file := filepath.Join(r.top, dir, ".gitignore")
		if rel, ok := relativeTo(r.prefix+".", dir); ok {
			file = filepath.Join(root, rel, ".gitignore")
		}
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
			return ""
		}
		text, _ := os.ReadFile(file) // Like git, we go on without one that cannot be read.
		return string(text)
	})
	return func(rel string, isDir bool) bool {
		return !r.tracked[r.prefix+rel] && matcher.Ignored(r.prefix+rel, isDir)
	}
}

// narrow leaves the ignored files out of a source.
func (r *ignoreRules) narrow(source mirror.Source) mirror.Source {
	skip, ignored := source.Skip, r.in(source.Dir)
	source.Skip = func(rel string, isDir bool) bool { return skip(rel, isDir) || ignored(rel, isDir) }
	return source
}
