// Package monorepo finds the projects in a repository, and tells which of them a change touches.
package monorepo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/ignore"
	"github.com/cuebox/cuebox/spec"
)

// Projects returns the folders at and below dir that have a spec. It follows no link to a folder.
func Projects(ctx context.Context, dir string) (found []string, err error) {
	top, err := realFolder(dir)
	if err != nil {
		return nil, err
	}
	ignored := ignore.Of(ctx, top, "").In(top)
	err = fs.WalkDir(os.DirFS(top), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // it may hide a project, and a run without that would not be whole
			return spec.Problems{{Message: fmt.Sprintf("cannot look for projects in %s: %v", filepath.Join(dir, file), errors.Unwrap(err)), Fix: "make it readable, or have git ignore it"}}
		case entry.IsDir() && file != "." && (entry.Name() == ".git" || entry.Name() == "cue.mod" || ignored(file, true)):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasPrefix(entry.Name(), "cuebox.") && entry.Name() != "e2e.yml" || ignored(file, false):
			return context.Cause(ctx)
		}
		// A spec in e2e/ is that of the folder above, unless that has its own.
		for _, folder := range []string{path.Dir(path.Dir(file)), path.Dir(file)} {
			if spec.Find(filepath.Join(top, folder)) == filepath.Join(top, file) {
				found = append(found, filepath.Join(dir, folder))
				break
			}
		}
		return nil
	})
	slices.Sort(found)
	return found, err
}

func realFolder(dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", spec.Problems{{Message: fmt.Sprintf("the folder %s does not exist", dir)}}
	}
	return absolute, err
}

// ChangedSince returns the absolute paths that differ from the merge base of HEAD and ref.
func ChangedSince(ctx context.Context, dir, ref string) ([]string, error) {
	refuse := func(message, fix string) ([]string, error) {
		return nil, spec.Problems{{Pos: spec.Position{File: "--changed"}, Message: message, Fix: fix}}
	}
	dir, err := realFolder(dir)
	if err != nil {
		return nil, err
	}
	repo, ok := git.Find(dir)
	if !ok {
		return refuse(dir+" is in no git repository", "leave the flag out to take every project")
	}
	if err := repo.Check(ctx); err != nil {
		return nil, err
	}
	commit, shallow := repo.Resolve(ctx, ref), repo.IsShallow(ctx)
	base := repo.MergeBase(ctx, commit)
	switch {
	case base != "":
	case shallow && commit == "":
		return refuse(fmt.Sprintf("this clone is shallow, and does not have %q", ref), "fetch it with its history: "+fetchCommand(ref)+"\nIn GitHub Actions, give actions/checkout fetch-depth: 0.")
	case shallow:
		return refuse(fmt.Sprintf("this clone is too shallow to have the merge base of %q and HEAD", ref), "fetch more history: git fetch --unshallow\nIn GitHub Actions, give actions/checkout fetch-depth: 0.")
	case commit == "":
		return refuse(fmt.Sprintf("%q names no commit in %s", ref, repo.Dir), "check the spelling, or run git fetch")
	default:
		return refuse(fmt.Sprintf("%q and HEAD have no history in common", ref), "name the branch that this one will be merged into")
	}
	files, err := repo.ChangedFrom(ctx, base)
	for i, file := range files {
		files[i] = filepath.Join(repo.Dir, filepath.FromSlash(file))
	}
	return files, err
}

// fetchCommand returns one after which ref resolves, in a clone of a single branch too.
func fetchCommand(ref string) string {
	name := strings.FieldsFunc(ref+"~", func(r rune) bool { return r == '~' || r == '^' })
	switch {
	case len(name) == 0 || name[0] == "HEAD":
		return "git fetch --unshallow"
	case strings.HasPrefix(name[0], "origin/"):
		return fmt.Sprintf("git fetch --unshallow origin %s:refs/remotes/%s", strings.TrimPrefix(name[0], "origin/"), name[0])
	case len(name[0]) >= 40:
		return "git fetch --unshallow origin " + name[0]
	}
	return fmt.Sprintf("git fetch --unshallow origin %[1]s:%[1]s", name[0])
}
