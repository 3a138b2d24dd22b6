package git

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Draft is a commit in the making.
type Draft struct {
	Parent  string // "" for a first commit
	Message string
	Dir     string   // holds the files to put
	Put     []string // slash-separated, from the top
	Remove  []string
}

// Commit stores a draft and returns the commit, or its parent if it changes nothing. No ref moves.
func (r Repo) Commit(ctx context.Context, draft Draft, scratchIndex string) (string, error) {
	work, err := r.withWorkTree(ctx, draft.Dir, scratchIndex, draft.Parent)
	if err != nil {
		return "", err
	}
	before, err := work.run(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	if _, err := work.feed(ctx, strings.Join(draft.Remove, "\x00"), "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return "", err
	}
	if _, err := work.feed(ctx, strings.Join(draft.Put, "\x00"), "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	tree, err := work.run(ctx, "write-tree")
	if err != nil || tree == before {
		return draft.Parent, err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", draft.Message, tree}
	if draft.Parent != "" {
		args = append(args, "-p", draft.Parent)
	}
	name, email := r.identity(ctx)
	return r.with("GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+email, "GIT_COMMITTER_NAME="+name, "GIT_COMMITTER_EMAIL="+email).run(ctx, args...)
}

// CheckNewBranch reports why no branch of that name can be made.
func (r Repo) CheckNewBranch(ctx context.Context, name string) error {
	if err := r.Check(ctx); err != nil {
		return err
	}
	if checked, err := r.run(ctx, "check-ref-format", "--branch", name); err != nil || checked != name {
		return fmt.Errorf("%q is not a valid branch name", name)
	}
	if r.Resolve(ctx, "refs/heads/"+name) != "" || r.checkedOut(ctx, name) {
		return fmt.Errorf("the branch %q already exists; choose another name", name)
	}
	return nil
}

func (r Repo) checkedOut(ctx context.Context, branch string) bool {
	worktrees, _ := r.run(ctx, "worktree", "list", "--porcelain")
	return slices.Contains(strings.Split(worktrees, "\n"), "branch refs/heads/"+branch)
}

// CreateBranch makes a branch, and fails if there is one of that name.
func (r Repo) CreateBranch(ctx context.Context, name, commit string) error {
	_, err := r.run(ctx, "update-ref", "refs/heads/"+name, commit, "")
	return err
}

// DeleteBranch deletes a branch that still points at commit and is not checked out. One that is gone is no error.
func (r Repo) DeleteBranch(ctx context.Context, name, commit string) error {
	if err := r.Check(ctx); err != nil {
		return err
	}
	switch now := r.Resolve(ctx, "refs/heads/"+name); {
	case now == "":
		return nil
	case now != commit:
		return fmt.Errorf("the branch %q has moved since the apply; delete it yourself if you mean to", name)
	case r.checkedOut(ctx, name):
		return fmt.Errorf("the branch %q is checked out; switch to another first", name)
	}
	_, err := r.run(ctx, "update-ref", "-d", "refs/heads/"+name, commit)
	return err
}
