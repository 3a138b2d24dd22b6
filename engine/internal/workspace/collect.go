package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Collect copies the files that match the globs to the same paths under dest; a folder brings its
// contents. A link counts as what it leads to, unless that is outside the workspace. Each file passes
// through filter. A file that fails does not stop the others.
func (w *Workspace) Collect(globs []string, dest string, filter func(io.Writer) io.WriteCloser) (files int, err error) {
	if globs, err = cleanPatterns(globs); err != nil || len(globs) == 0 {
		return 0, err
	}
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return 0, err
	}
	defer root.Close()
	c := collector{root: root, globs: globs, dest: realPath(dest), filter: filter}
	c.folder(".", slices.Contains(globs, "."), []string{root.Name()})
	return c.files, errors.Join(c.failures...)
}

type collector struct {
	root     *os.Root
	globs    []string
	dest     string
	filter   func(io.Writer) io.WriteCloser
	files    int
	failures []error
}

// folder collects below rel. The trail holds the real path of each folder on the way, to notice loops.
func (c *collector) folder(rel string, matched bool, trail []string) {
	here := trail[len(trail)-1]
	entries, err := mirror.List(c.root, c.inside(here))
	c.note(rel, err)
	for _, info := range entries {
		child, file := path.Join(rel, info.Name()), filepath.Join(here, info.Name())
		matches := matched || matchesAny(c.globs, child)
		if !matches && !slices.ContainsFunc(c.globs, func(glob string) bool { return mayMatchBelow(glob, child) }) {
			continue
		}
		if mirror.IsLink(info.Mode()) {
			// A link to a folder is entered only when asked for, or ** would find files under many names.
			file = realPath(file)
			if info, err = c.root.Stat(c.inside(file)); err != nil || !matches && !c.named(child) {
				continue
			}
		}
		switch {
		case info.IsDir() && file != c.dest && !slices.Contains(trail, file):
			c.folder(child, matches, append(trail, file))
		case info.Mode().IsRegular() && matches:
			c.note(child, c.save(child, file, info))
		}
	}
}

// inside returns a path for c.root, which refuses any that leaves it.
func (c *collector) inside(file string) string {
	rel, _ := relativeTo(c.root.Name(), file)
	return rel
}

// named reports whether some glob spells out the folder rel before its first wildcard.
func (c *collector) named(rel string) bool {
	return slices.ContainsFunc(c.globs, func(glob string) bool {
		fixed, _ := doublestar.SplitPattern(glob)
		return within(fixed, rel)
	})
}

func mayMatchBelow(glob, dir string) bool {
	fixed, rest := doublestar.SplitPattern(glob)
	deep := strings.Contains(rest, "/") || strings.Contains(rest, "**")
	return within(fixed, dir) || deep && (fixed == "." || within(dir, fixed))
}

func (c *collector) note(rel string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.failures = append(c.failures, fmt.Errorf("collect %q: %w", rel, err))
	}
}

func (c *collector) save(rel, file string, info fs.FileInfo) error {
	in, err := mirror.Open(c.root, c.inside(file))
	if err != nil {
		return err
	}
	defer in.Close()
	target := filepath.Join(c.dest, filepath.FromSlash(rel))
	if target == file {
		return nil
	}
	_ = os.Remove(target) // If an earlier file stays, creating this one says so.
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|0o600)
	if err != nil {
		return err
	}
	filtered := c.filter(struct{ io.Writer }{out}) // The file is not the filter's to close.
	_, err = io.Copy(filtered, in)
	if err = errors.Join(err, filtered.Close(), out.Close()); err == nil {
		c.files++
	}
	return err
}
