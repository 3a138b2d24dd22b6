package seed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/redo"
	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace"
	"github.com/cuebox/cuebox/engine/plan"
)

// outside begins a path that is absolute or from the checkout, and not from the workspace.
const outside = "\x00"

// selection names the files that count.
type selection struct {
	// paths count with all that is below them.
	paths, globs []string
	// secrets names the files that hold secrets.
	secrets []string
}

// narrows reports whether a glob picks among the files of a folder.
func (s selection) narrows(folder string) bool {
	return slices.ContainsFunc(s.globs, func(glob string) bool { return pathutil.Within(pathutil.GlobBase(glob), folder) })
}

// tree is a workspace, or the checkout in place of one.
type tree struct {
	dir, checkout string
	// root leads from dir up to the folder that the workspace holds.
	root string
	// inPlace is set if the checkout itself is the workspace.
	inPlace bool
	// omits tests for what no workspace holds.
	omits func(rel string, isDir bool) bool
	// caches count only if they are named.
	caches []string
}

func newTree(env *session.Env, p *plan.Plan, dir string) tree {
	var own []string
	for _, folder := range []string{env.Store.Root, env.CacheDir} {
		if rel, err := filepath.Rel(p.Dir, folder); err == nil && rel != "." {
			own = append(own, filepath.ToSlash(rel))
		}
	}
	omits := func(rel string, _ bool) bool { return path.Base(rel) == ".git" || slices.Contains(own, rel) }
	return tree{dir: dir, checkout: p.Dir, root: path.Clean(p.Workspace.Root), inPlace: p.Workspace.Strategy == workspace.None, omits: omits, caches: p.Workspace.Cache}
}

func (t tree) top() string { return t.locate(t.root) }

// shortest returns the direct way from dir to a path from there.
func (t tree) shortest(name string) string {
	if rel, err := filepath.Rel(t.dir, t.locate(name)); err == nil && !strings.HasPrefix(name, outside) {
		return filepath.ToSlash(rel)
	}
	return name
}

// fromTop turns a path from dir into one from the top.
func (t tree) fromTop(name string) string {
	rel, _ := filepath.Rel(t.top(), t.locate(name)) // both are absolute
	return filepath.ToSlash(rel)
}

func (t tree) locate(name string) string {
	rest, isOutside := strings.CutPrefix(name, outside)
	switch rest = filepath.FromSlash(rest); {
	case !isOutside:
		return filepath.Join(t.dir, rest)
	case filepath.IsAbs(rest):
		return rest
	}
	return filepath.Join(t.checkout, rest)
}

// add puts the selected files into a key.
func (t tree) add(ctx context.Context, k *key, wanted selection) error {
	names := map[string]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(wanted.paths))) {
		if err := t.walk(ctx, name, nil, func(file string) { names[file] = true }); err != nil {
			return err
		}
	}
	for _, glob := range wanted.globs {
		matched := false
		err := t.walk(ctx, pathutil.GlobBase(glob), nil, func(file string) {
			if redo.Matches([]string{glob}, file) {
				names[file], matched = true, true
			}
		})
		if err != nil {
			return err
		} else if !matched {
			k.unmatched = append(k.unmatched, glob)
		}
	}
	var (
		mu      sync.Mutex
		readers errgroup.Group
	)
	readers.SetLimit(runtime.NumCPU())
	for name := range names {
		readers.Go(func() error {
			digest, err := fileDigest(t.locate(name))
			into := k.inputs
			if slices.Contains(wanted.secrets, t.shortest(name)) {
				into = k.secrets
			}
			mu.Lock()
			defer mu.Unlock()
			into["the file "+strings.TrimPrefix(name, outside)] = digest
			return errors.Join(err, ctx.Err())
		})
	}
	return readers.Wait()
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// walk visits the files at and below name. It enters a link to a folder if that lies in the tree, and is not among the parents.
func (t tree) walk(ctx context.Context, name string, parents []fs.FileInfo, visit func(file string)) error {
	file := t.locate(name)
	entry, err := os.Lstat(file)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	short := t.shortest(name)
	if t.omits(short, entry.IsDir()) || len(parents) > 0 && (slices.Contains(t.caches, short) || pathutil.IsPlaceholder(entry.Name())) {
		return nil
	}
	info, err := os.Stat(file)
	if err != nil || !info.IsDir() || !entry.IsDir() && len(parents) > 0 && !t.holds(file) {
		visit(name)
		return nil
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil
	}
	entries, err := os.ReadDir(file)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = errors.Join(ctx.Err(), t.walk(ctx, strings.TrimPrefix(name+"/", "./")+entries[i].Name(), append(parents, info), visit))
	}
	return err
}

func (t tree) holds(link string) bool {
	dir, dirErr := filepath.EvalSymlinks(t.top())
	target, err := filepath.EvalSymlinks(link)
	return dirErr == nil && err == nil && pathutil.Within(filepath.ToSlash(target), filepath.ToSlash(dir))
}

// fileDigest covers a file's content and whether it is a program. The rest of its mode differs from one checkout to the next.
// It is empty if there is nothing there.
func fileDigest(file string) (string, error) {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		target, _ := os.Readlink(file) // empty unless it is a link
		if target == "" && isMissing(err) {
			return "", nil
		}
		return digestOf("link " + target), nil
	}
	in, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer in.Close()
	return contentDigest(in, info.Mode())
}

func contentDigest(content io.Reader, mode fs.FileMode) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, content)
	fmt.Fprint(sum, mode&0o100 != 0)
	return fmt.Sprintf("%x", sum.Sum(nil)[:16]), err
}
