package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
)

// brancher makes a branch of a workspace's changes.
type brancher struct {
	record record
	home   string
}

// apply commits all of the sandbox's changes on top of the commit that it started from.
func (b brancher) apply(ctx context.Context, c *comparison, applies int, options ApplyOptions) (*Changes, error) {
	repo, ok := git.Find(b.record.Root)
	if !ok || repo.Dir != c.rules.Top {
		return nil, fmt.Errorf("a branch needs a git repository and %s is in none; apply without --branch", b.record.Source)
	}
	if err := repo.CheckNewBranch(ctx, options.Branch); err != nil {
		return nil, err
	}
	changes, err := c.changesSince(ctx, nil)
	if err != nil {
		return nil, err
	}
	before, after := map[string]*version{}, map[string]*version{}
	for rel, now := range c.changed {
		before[changes.prefix+rel], after[changes.prefix+rel] = c.base.file(rel), now
	}
	if err := errors.Join(c.base.err, b.refuseSubmodules(ctx, repo, after)); err != nil {
		return nil, err
	}
	if options.DryRun || len(after) == 0 {
		return changes, nil
	}

	// What the user had not committed in these files goes first, so that the tip is the sandbox's work alone.
	commit, err := b.commit(ctx, repo, b.record.Commit, "Record the uncommitted work that sandbox "+filepath.Base(b.home)+" started from", before)
	if err == nil {
		commit, err = b.commit(ctx, repo, commit, "Apply the changes of sandbox "+filepath.Base(b.home), after)
	}
	if err == nil {
		err = applyLog{b.home}.remember(applies, c, application{Branch: options.Branch, Commit: commit})
	}
	if err == nil {
		err = repo.CreateBranch(ctx, options.Branch, commit)
	}
	if err != nil {
		return nil, fmt.Errorf("no branch was made: %w", err)
	}
	return changes, countApplies(b.home, applies+1)
}

func (b brancher) refuseSubmodules(ctx context.Context, repo git.Repo, files map[string]*version) error {
	entries, err := repo.Entries(ctx, b.record.Commit)
	for _, submodule := range slices.DeleteFunc(entries, func(e git.Entry) bool { return !e.Submodule() }) {
		for rel := range files {
			if pathutil.Within(rel, submodule.Path) {
				return fmt.Errorf("the sandbox changed the submodule %s, which a commit here cannot hold; apply without --branch", submodule.Path)
			}
		}
	}
	return err
}

func (b brancher) commit(ctx context.Context, repo git.Repo, parent, message string, files map[string]*version) (commit string, err error) {
	err = withScratch(filepath.Join(b.home, scratchDir), func(scratch string) error {
		root, err := os.OpenRoot(scratch)
		if err != nil {
			return err
		}
		defer root.Close()
		draft := git.Draft{Parent: parent, Message: message, Dir: filepath.Join(scratch, "files")}
		for rel, v := range files {
			if v == nil {
				draft.Remove = append(draft.Remove, rel)
				continue
			}
			draft.Put = append(draft.Put, rel)
			if err := errors.Join(root.MkdirAll(path.Dir("files/"+rel), 0o700), v.create(root, "files/"+rel)); err != nil {
				return err
			}
		}
		commit, err = repo.Commit(ctx, draft, filepath.Join(scratch, "index"))
		return err
	})
	return commit, err
}
