package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// worktree is the strategy git_worktree. Its tree is a repository of its own, because a real worktree
// shares the user's stash, config and branches. The sandbox controls that repository's config,
// so git is never run in it once it has been handed over.
type worktree struct {
	repo   git.Repo
	pinned string // the commit of Options.Ref
}

func newWorktree(ctx context.Context, options Options) (strategy, error) {
	repo, ok := git.Find(options.Source)
	if !ok {
		return nil, fmt.Errorf("%s needs a git repository and %s is in none; run `git init`, or use %s", GitWorktree, options.Source, CopyOnWrite)
	}
	if _, inside := relativeTo(repo.Dir, options.top()); !inside {
		return nil, fmt.Errorf("workspace.root: %s is above the git repository %s, which is all that %s holds; use %s", options.top(), repo.Dir, GitWorktree, CopyOnWrite)
	}
	if err := repo.Check(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", GitWorktree, err)
	}
	t := worktree{repo: repo}
	if options.Ref != "" {
		if t.pinned = repo.Resolve(ctx, options.Ref); t.pinned == "" {
			return nil, fmt.Errorf("workspace.ref: %q names no commit in %s; check the spelling, or run `git fetch`", options.Ref, repo.Dir)
		}
	}
	return t, nil
}

func (t worktree) root() string { return t.repo.Dir }

func (t worktree) fill(ctx context.Context, w *Workspace) error {
	parts, err := t.repo.Parts(ctx, t.pinned)
	if err != nil {
		return err
	}
	if t.pinned == "" {
		w.rules = ignore.OfParts(ctx, t.repo, parts)
		err = w.copyFrom(ctx, withoutIgnored(w.view(), w.rules))
	} else {
		w.record.Commit = t.pinned
		err = t.copyPinned(ctx, w, parts)
	}
	if err != nil {
		return err
	}
	return w.borrow(ctx, parts)
}

// borrow gives the tree the git state of these parts of the repository, in place of any that it has.
func (w *Workspace) borrow(ctx context.Context, parts []git.Part) error {
	for _, part := range parts {
		dir := filepath.Join(w.path(treeDir), part.Path)
		if !exists(dir) || pathutil.Resolve(dir) != filepath.Join(pathutil.Resolve(w.path(treeDir)), part.Path) {
			continue // The submodule is excluded, or a link stands in its place.
		}
		if err := mirror.RemoveAll(filepath.Join(dir, ".git")); err != nil {
			return err
		}
		if err := part.Borrow(ctx, dir, "cuebox/"+w.id()); err != nil {
			return err
		}
	}
	return nil
}

// copyPinned exports the commit and copies that, so that excludes, links and caches work as for any source.
func (t worktree) copyPinned(ctx context.Context, w *Workspace, parts []git.Part) error {
	return withScratch(w.path(scratchDir), func(scratch string) error {
		source := w.view()
		source.Dir = filepath.Join(scratch, "files")
		for _, part := range parts {
			if err := part.Export(ctx, filepath.Join(source.Dir, part.Path), filepath.Join(scratch, "index")); err != nil {
				return err
			}
		}
		if !exists(filepath.Join(source.Dir, w.record.subfolder())) {
			return fmt.Errorf("workspace.ref: %q has no folder %s", w.record.Ref, w.record.subfolder())
		}
		return w.copyFrom(ctx, source)
	})
}

func (t worktree) links(ctx context.Context, view mirror.Source) (map[string]string, error) {
	parts, err := t.repo.Parts(ctx, t.pinned)
	if err != nil {
		return nil, err
	}
	if t.pinned == "" {
		return findLinks(ctx, withoutIgnored(view, ignore.OfParts(ctx, t.repo, parts)))
	}
	links := map[string]string{}
	for _, part := range parts {
		for _, entry := range part.Entries {
			if rel := part.Path + entry.Path; Mode(entry.Mode) == Symlink && !skipsRoute(view, rel) {
				if links[rel], err = part.Blob(ctx, entry.Object); err != nil {
					return nil, err
				}
			}
		}
	}
	return links, nil
}

func (t worktree) digest(ctx context.Context, d *digester, view mirror.Source) error {
	parts, err := t.repo.Parts(ctx, t.pinned)
	if err != nil {
		return err
	}
	for _, part := range parts {
		d.add(part.Path+".git", func() (string, error) { return part.Describe(ctx) })
	}
	if t.pinned != "" {
		return nil // The commits stand for their files.
	}
	return d.addCopy(ctx, withoutIgnored(view, ignore.OfParts(ctx, t.repo, parts)))
}

func skipsRoute(view mirror.Source, rel string) bool {
	return rel != "." && (view.Skip(rel, false) || skipsRoute(view, path.Dir(rel)))
}

// withScratch calls f while dir is an empty temporary folder.
func withScratch(dir string, f func(dir string) error) error {
	if err := errors.Join(mirror.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	return errors.Join(f(dir), mirror.RemoveAll(dir))
}
