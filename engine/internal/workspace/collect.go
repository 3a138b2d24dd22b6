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

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Collected is what Collect did.
type Collected struct {
	Files int
	// Unmatched holds the globs that matched no file.
	Unmatched []string
}

// Filter wraps the writer of a file's content or name.
type Filter func(io.Writer) io.WriteCloser

// Collect copies the files that match the globs to the same paths under dest; a folder brings its
// contents. A link counts as what it leads to, unless that is outside the workspace. The content and
// the name of each file pass through filter, which masks secrets. A file that fails does not stop the others.
func (w *Workspace) Collect(globs []string, dest string, filter Filter) (Collected, error) {
	if !w.copies.inUse() {
		return collect(globs, dest, filter, source{dir: w.Dir()})
	}
	copied := func(rel string) bool { return w.copies.covers(path.Join(w.copies.prefix, w.FromTop(rel))) }
	return collect(globs, dest, filter, source{dir: w.Dir(), skip: copied}, source{dir: filepath.Join(w.copies.dir(), w.FromTop("."))})
}

// Collect is [Workspace.Collect] for the copies alone.
func (c *Copies) Collect(globs []string, dest string, filter Filter) (Collected, error) {
	return collect(globs, dest, filter, source{dir: c.dir()})
}

// source is a folder to collect from. skip may be nil.
type source struct {
	dir  string
	skip func(rel string) bool
}

func (s source) skips(rel string) bool { return s.skip != nil && s.skip(rel) }

func collect(written []string, dest string, filter Filter, sources ...source) (Collected, error) {
	globs, err := Options{}.cleanPatterns(written)
	if err != nil || len(globs) == 0 {
		return Collected{}, err
	}
	c := collector{globs: globs, unmatched: slices.Clone(written), dest: pathutil.Resolve(dest), filter: filter}
	for _, from := range sources {
		if !from.skips(".") {
			c.note(".", c.collectFrom(from))
		}
	}
	return Collected{Files: c.files, Unmatched: c.unmatched}, errors.Join(c.failures...)
}

func (c *collector) collectFrom(from source) error {
	root, err := os.OpenRoot(from.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	c.source, c.root, c.renamed = from, root, nil
	c.folder(".", slices.Contains(c.globs, "."), []string{root.Name()})
	// These come last, so that none takes the name of another file.
	for _, a := range c.renamed {
		c.note(a.name, c.save(a, c.freePath(a.name)))
	}
	return nil
}

type collector struct {
	source    source
	root      *os.Root
	globs     []string
	unmatched []string
	dest      string
	filter    Filter
	files     int
	renamed   []artifact
	failures  []error
}

// selects reports whether a glob matches the file rel, or a folder above it.
func selects(glob, rel string) bool {
	for glob = path.Clean(glob); rel != "."; rel = path.Dir(rel) {
		if doublestar.MatchUnvalidated(glob, rel) {
			return true
		}
	}
	return glob == "."
}

// artifact is a file to copy. Its name is the slash-separated path that it is to have.
type artifact struct {
	name, file string
	mode       fs.FileMode
}

// folder collects below rel. The trail holds the real path of each folder on the way, to notice loops.
func (c *collector) folder(rel string, matched bool, trail []string) {
	here := trail[len(trail)-1]
	entries, err := mirror.List(c.root, c.inside(here))
	c.note(c.maskName(rel), err)
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	for _, info := range entries {
		child, file := path.Join(rel, info.Name()), filepath.Join(here, info.Name())
		matches := matched || matchesAny(c.globs, child)
		if c.source.skips(child) || !matches && !slices.ContainsFunc(c.globs, func(glob string) bool { return mayMatchBelow(glob, child) }) {
			continue
		}
		if mirror.IsLink(info.Mode()) {
			// A link to a folder is entered only when asked for, or ** would find files under many names.
			file = pathutil.Resolve(file)
			if info, err = c.root.Stat(c.inside(file)); err != nil || !matches && !c.named(child) {
				continue
			}
		}
		switch {
		case info.IsDir() && file != c.dest && !slices.Contains(trail, file):
			c.folder(child, matches, append(trail, file))
		case info.Mode().IsRegular() && matches:
			c.unmatched = slices.DeleteFunc(c.unmatched, func(glob string) bool { return selects(glob, child) })
			a := artifact{c.maskName(child), file, info.Mode()}
			if a.name == child {
				c.note(child, c.save(a, filepath.Join(c.dest, filepath.FromSlash(child))))
			} else {
				c.renamed = append(c.renamed, a)
			}
		}
	}
}

// maskName puts a word in place of the mask's asterisks, which Windows and CI uploads refuse in a name.
func (c *collector) maskName(rel string) string {
	var masked strings.Builder
	filtered := c.filter(&masked)
	_, _ = io.WriteString(filtered, rel) // A Builder does not fail.
	_ = filtered.Close()
	if masked.String() == rel {
		return rel
	}
	return strings.ReplaceAll(masked.String(), "***", "MASKED")
}

// freePath returns a path under dest for a masked name, with a number in each element that is taken.
func (c *collector) freePath(name string) string {
	target, elements := c.dest, strings.Split(name, "/")
	for i, element := range elements {
		dir, ext := target, path.Ext(element)
		target = filepath.Join(dir, element)
		for n := 2; ; n++ {
			if info, err := os.Lstat(target); err != nil || info.IsDir() && i < len(elements)-1 {
				break
			}
			target = filepath.Join(dir, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(element, ext), n, ext))
		}
	}
	return target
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
		return pathutil.Within(fixed, rel)
	})
}

// MayHold reports whether one of the globs could select the path rel, or something in it.
func MayHold(globs []string, rel string, isDir bool) bool {
	return rel == "." || slices.ContainsFunc(globs, func(glob string) bool { return selects(glob, rel) || isDir && mayMatchBelow(path.Clean(glob), rel) })
}

func mayMatchBelow(glob, dir string) bool {
	fixed, rest := doublestar.SplitPattern(glob)
	deep := strings.Contains(rest, "/") || strings.Contains(rest, "**")
	return pathutil.Within(fixed, dir) || deep && pathutil.Within(dir, fixed)
}

func (c *collector) note(rel string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.failures = append(c.failures, fmt.Errorf("collect %q: %w", rel, err))
	}
}

func (c *collector) save(a artifact, target string) error {
	in, err := mirror.Open(c.root, c.inside(a.file))
	if err != nil {
		return err
	}
	defer in.Close()
	if target == a.file {
		return nil
	}
	_ = os.Remove(target) // If an earlier file stays, creating this one says so.
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, a.mode.Perm()|0o600)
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
