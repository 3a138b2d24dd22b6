package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Part is a repository or one of its submodules, with what it holds.
type Part struct {
	Repo
	Path    string // from the outermost repository, slash-separated; "" or ending in a slash
	Commit  string // "" for the index
	Entries []Entry
}

// Parts returns the repository and, parents first, each submodule that the user has checked out,
// as of a commit, or of the index if commit is "".
func (r Repo) Parts(ctx context.Context, commit string) ([]Part, error) {
	entries, err := r.Entries(ctx, commit)
	if err != nil {
		return nil, err
	}
	parts := []Part{{Repo: r, Commit: commit, Entries: entries}}
	for i, entry := range entries {
		if !entry.Submodule() || i > 0 && entries[i-1].Path == entry.Path {
			continue
		}
		sub, ok := At(filepath.Join(r.Dir, entry.Path))
		if !ok {
			continue
		}
		var pinned string
		if commit != "" {
			if pinned = sub.Resolve(ctx, entry.Object); pinned == "" {
				return nil, fmt.Errorf("the submodule %s lacks commit %s; run `git fetch` in it", sub.Dir, entry.Object)
			}
		}
		inner, err := sub.Parts(ctx, pinned)
		if err != nil {
			return nil, err
		}
		for _, part := range inner {
			part.Path = entry.Path + "/" + part.Path
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// withWorkTree returns the repository with dir for its files and an index of its own in the file index.
func (r Repo) withWorkTree(ctx context.Context, dir, index, commit string) (Repo, error) {
	gitDir, err := r.run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return r, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return r, err
	}
	if commit == "" {
		commit = "--empty"
	}
	other := Repo{Dir: dir}.with("GIT_DIR="+gitDir, "GIT_WORK_TREE="+dir, "GIT_INDEX_FILE="+index)
	_, err = other.run(ctx, "-c", "core.sparseCheckout=false", "read-tree", commit)
	return other, err
}

// Export writes the files of the part's commit to dir, through the repository's own filters.
func (p Part) Export(ctx context.Context, dir, scratchIndex string) error {
	export, err := p.withWorkTree(ctx, dir, scratchIndex, p.Commit)
	if err == nil {
		_, err = export.run(ctx, "-c", "core.sparseCheckout=false", "checkout-index", "--all", "--force")
	}
	return err
}

// Borrow makes dir, which already holds the files, a repository of its own on a new branch.
// It reads the original's objects and has a copy of its refs, but no remote to push back to.
func (p Part) Borrow(ctx context.Context, dir, branch string) error {
	hash, err := p.run(ctx, "rev-parse", "--show-object-format")
	if err != nil {
		return err
	}
	clone := Repo{Dir: dir}.with("GIT_DEFAULT_REF_FORMAT=files")
	if _, err := clone.run(ctx, "init", "--quiet", "--template=", "--object-format="+hash, "--initial-branch="+branch); err != nil {
		return err
	}
	if err := p.shareHistory(ctx, filepath.Join(dir, ".git"), branch); err != nil {
		return err
	}
	name, email := p.identity(ctx)
	for _, setting := range [][2]string{{"user.name", name}, {"user.email", email}, {"core.hooksPath", ".git/hooks"}} {
		if _, err := clone.run(ctx, "config", setting[0], setting[1]); err != nil {
			return err
		}
	}
	var index strings.Builder
	for _, entry := range p.Entries {
		fmt.Fprintf(&index, "%s %s\t%s\x00", entry.Mode, entry.Object, entry.Path)
	}
	if _, err := clone.feed(ctx, index.String(), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	_, err = clone.run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
	return err
}

// shareHistory writes the files through which a new repository knows the original's history.
func (p Part) shareHistory(ctx context.Context, gitDir, branch string) error {
	objects, err := p.path(ctx, "objects")
	if err != nil {
		return err
	}
	files, err := p.sharedFiles(ctx, branch)
	if err != nil {
		return err
	}
	files["objects/info/alternates"] = filepath.ToSlash(objects) + "\n"
	for name, text := range files {
		file := filepath.Join(gitDir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(text), 0o666)); err != nil {
			return err
		}
	}
	return nil
}

// sharedFiles returns what a new repository gets a copy of, by path in its .git.
func (p Part) sharedFiles(ctx context.Context, branch string) (map[string]string, error) {
	refs, err := p.refs(ctx, branch)
	if err != nil {
		return nil, err
	}
	files := map[string]string{"packed-refs": refs}
	for _, name := range []string{"shallow", "info/exclude", "info/attributes"} {
		original, err := p.path(ctx, name)
		if err != nil {
			return nil, err
		}
		if text, err := os.ReadFile(original); err == nil {
			files[name] = string(text)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// refs returns a packed-refs file: the original's branches and tags, and the new branch in place of any in its way.
func (p Part) refs(ctx context.Context, branch string) (string, error) {
	listed, err := p.run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
	own := "refs/heads/" + branch
	var packed strings.Builder
	for line := range strings.SplitSeq(listed, "\n") {
		if _, ref, ok := strings.Cut(line, " "); ok && !strings.HasPrefix(own+"/", ref+"/") && !strings.HasPrefix(ref, own+"/") {
			packed.WriteString(line + "\n")
		}
	}
	head := p.Commit
	if head == "" {
		head = p.Resolve(ctx, "HEAD")
	}
	if head != "" {
		packed.WriteString(head + " " + own + "\n")
	}
	return packed.String(), err
}
