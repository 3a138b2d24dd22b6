package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuebox/cuebox/spec/internal/compose"
	"github.com/cuebox/cuebox/spec/internal/e2eyml"
	"github.com/cuebox/cuebox/spec/internal/source"
)

func openRoot(dir string) (source.Root, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", Problems{{Message: fmt.Sprintf("the folder %s does not exist", dir)}}
	case err != nil:
		return "", Problems{{Message: err.Error()}}
	case !info.IsDir():
		return "", Problems{{Message: dir + " is not a folder", Fix: "give the repository's folder, and name a spec with -f"}}
	}
	return source.Root(path), nil
}

// findSpec returns the absolute path of the spec, or "" if a Compose file or a built-in stands for it.
func findSpec(root source.Root, opts Options) (string, error) {
	if file := opts.File; file != "" {
		path, err := filepath.Abs(file)
		if err != nil || root.Find(path) == "" {
			path = root.Abs(file)
		}
		// The root has its links resolved, and the spec must be seen to lie inside it.
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		return path, nil
	}
	if path, found := specIn(root); found || opts.Command != nil && builtin(opts.Builtin) != nil {
		return path, nil
	}
	fix := "write one with `cuebox init`, or name one with -f"
	if opts.Command != nil {
		fix = "write one with `cuebox init`, or run the command in a built-in profile: -p process-e2e, or -p locked-shell to confine it"
	}
	if above := specAbove(string(root)); above != "" {
		fix = above + " has one: run cuebox there, or give it as the folder"
	}
	return "", Problems{{
		Message: fmt.Sprintf("%s has no spec: no cuebox.cue, cuebox.yaml, cuebox.json or Compose file there or in e2e/, and no %s", root, e2eyml.Path),
		Fix:     fix,
	}}
}

// Find returns the absolute path of the spec that [Load] would read in the absolute folder dir.
// It is empty if there is none, or only a Compose file.
func Find(dir string) string {
	return source.Root(dir).Find(
		"cuebox.cue", "cuebox.yaml", "cuebox.yml", "cuebox.json",
		"e2e/cuebox.cue", "e2e/cuebox.yaml", "e2e/cuebox.yml", "e2e/cuebox.json",
		e2eyml.Path)
}

func specIn(root source.Root) (path string, found bool) {
	path = Find(string(root))
	return path, path != "" || compose.Discover(root) != nil
}

// specAbove returns the nearest folder above dir, within its Git checkout, that has a spec; or "".
func specAbove(dir string) string {
	for filepath.Dir(dir) != dir {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
		if _, found := specIn(source.Root(dir)); found {
			return dir
		}
	}
	return ""
}

// Nearest returns the absolute folder dir or, if it has no spec, the nearest above it in its Git checkout that has one.
func Nearest(dir string) string {
	if _, found := specIn(source.Root(dir)); found {
		return dir
	}
	return cmp.Or(specAbove(dir), dir)
}
