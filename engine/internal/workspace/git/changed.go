package git

import (
	"context"
	"errors"
)

// IsShallow reports whether the repository lacks part of its history.
func (r Repo) IsShallow(ctx context.Context) bool {
	answer, _ := r.run(ctx, "rev-parse", "--is-shallow-repository")
	return answer == "true"
}

// MergeBase returns where HEAD and a commit parted, or "" if that is not known.
func (r Repo) MergeBase(ctx context.Context, commit string) string {
	base, _ := r.run(ctx, "merge-base", commit, "HEAD")
	return base
}

// ChangedFrom lists the paths in which the checkout differs from a commit, untracked ones included. A submodule is one path.
func (r Repo) ChangedFrom(ctx context.Context, commit string) ([]string, error) {
	// `git diff` would do both, and write to the index.
	committed, diffErr := r.run(ctx, "diff-tree", "-r", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", commit, "HEAD")
	status, statusErr := r.run(ctx, "status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none", "-z")
	files := records(committed)
	for _, record := range records(status) {
		files = append(files, record[len("XY "):])
	}
	return files, errors.Join(diffErr, statusErr)
}
