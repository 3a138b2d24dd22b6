package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/git"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Digest sums up what a new workspace with these options would hold: names, kinds, permissions, contents, the targets
// of links, and what git would say in it. Times, owners and the place of the checkout do not count, nor do the files
// and folders in skip, nor what earlier runs left in Options.Cache. It creates nothing.
func Digest(ctx context.Context, options Options, skip []string) (string, error) {
	options, strategy, err := prepare(ctx, options)
	if err != nil {
		return "", err
	}
	planned := record{Options: options, Root: strategy.root()}
	d := &digester{}
	for _, file := range skip {
		if rel, ok := relativeTo(planned.Root, pathutil.Resolve(file)); ok {
			d.skip = append(d.skip, rel)
		}
	}
	d.readers.SetLimit(runtime.NumCPU())
	d.add("options", func() (string, error) {
		return fmt.Sprintf("%s %q %q", options.Strategy, planned.subfolder(), options.Exclude), nil
	})
	err = strategy.digest(ctx, d, planned.view(""))
	if readErr := d.readers.Wait(); err == nil {
		err = readErr
	}
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, line := range d.lines {
		_, _ = io.WriteString(sum, *line)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

// digester collects one line for each thing in a workspace. They are worked out side by side, and keep their order.
type digester struct {
	skip    []string // from the root
	lines   []*string
	readers errgroup.Group
}

func (d *digester) add(name string, describe func() (string, error)) {
	line := new(string)
	d.lines = append(d.lines, line)
	d.readers.Go(func() error {
		text, err := describe()
		*line = fmt.Sprintf("%q %q\n", name, text)
		return err
	})
}

// addCopy adds what mirror.Copy takes from source.
func (d *digester) addCopy(ctx context.Context, source mirror.Source) error {
	return mirror.Walk(source.Dir, func(_ *os.Root, rel string, info fs.FileInfo) error {
		if slices.Contains(d.skip, rel) || !mirror.Copyable(info.Mode()) || source.Skip(rel, info.IsDir()) {
			return fs.SkipDir
		}
		d.add(rel, func() (string, error) { return describeEntry(source, rel, info.Mode()) })
		return context.Cause(ctx)
	})
}

// addCheckout adds a folder that steps use directly: excluded files too, each repository that git would find
// from there, and the files that links lead to.
func (d *digester) addCheckout(ctx context.Context, dir string) error {
	if repo, ok := git.Find(dir); ok {
		d.add(".git", func() (string, error) { return repo.Describe(ctx) })
	}
	source := mirror.Source{Dir: dir, Relink: func(_, target string) string { return target }}
	return mirror.Walk(dir, func(_ *os.Root, rel string, info fs.FileInfo) error {
		if slices.Contains(d.skip, rel) {
			return fs.SkipDir
		}
		if info.Name() == ".git" {
			if repo, ok := git.At(filepath.Join(dir, path.Dir(rel))); ok {
				if rel != ".git" {
					d.add(rel, func() (string, error) { return repo.Describe(ctx) })
				}
				return fs.SkipDir
			}
		}
		d.add(rel, func() (string, error) { return describeEntry(source, rel, info.Mode()) })
		if mirror.IsLink(info.Mode()) {
			d.add(rel, func() (string, error) { return describeOutside(dir, rel) })
		}
		return context.Cause(ctx)
	})
}

func describeEntry(source mirror.Source, rel string, mode fs.FileMode) (string, error) {
	file := filepath.Join(source.Dir, filepath.FromSlash(rel))
	switch {
	case mirror.IsLink(mode):
		target, err := os.Readlink(file)
		return "link " + source.Relink(rel, target), err
	case mode.IsRegular():
		return describeFile(file, mode)
	}
	return mode.String(), nil
}

// describeOutside describes what a link leads to, if that is not in dir.
func describeOutside(dir, rel string) (string, error) {
	target := pathutil.Resolve(filepath.Join(dir, filepath.FromSlash(rel)))
	info, err := os.Stat(target)
	switch _, inside := relativeTo(dir, target); {
	case inside || err != nil:
		return "", nil
	case info.IsDir():
		return "", fmt.Errorf("%s is a link that leaves the repository", rel)
	case info.Mode().IsRegular():
		return describeFile(target, info.Mode())
	}
	return info.Mode().String(), nil
}

func describeFile(file string, mode fs.FileMode) (string, error) {
	in, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer in.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, in)
	return fmt.Sprintf("%s %x", mode, sum.Sum(nil)), err
}
