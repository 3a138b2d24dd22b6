package dockerfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const (
	ignoreName = ".dockerignore"
	// strayName is what a Dockerfile that is not in the context is called there.
	strayName = ".cuebox.Dockerfile"
)

// Source says where a build's files are.
type Source struct {
	// Dir is the context. Path is the Dockerfile, unless Inline holds its text.
	Dir, Path, Inline string
	Args              map[string]string
	Target, Platform  string
	// Replaced holds names that mean an image, even where a stage has one of them.
	Replaced []string
}

// Context is a Dockerfile and the folder that it builds from.
type Context struct {
	*File
	// Name is the Dockerfile's slash-separated path in the packed context.
	Name string

	// given is the context as it was named, and dir the same with its links resolved.
	given, dir string
	// recipe holds the paths of the Dockerfile and of the ignore files that may apply.
	recipe     []string
	ignoreText []byte
	ignore     *patternmatcher.PatternMatcher
}

// Open reads a build's Dockerfile and ignore file.
func Open(source Source) (*Context, error) {
	dir, err := filepath.EvalSymlinks(source.Dir)
	if err != nil {
		return nil, fmt.Errorf("open the build context: %w", err)
	}
	c := &Context{Name: strayName, given: source.Dir, dir: dir}
	text, ignoreFiles := []byte(source.Inline), []string{filepath.Join(source.Dir, ignoreName)}
	name := "dockerfile_inline"
	if source.Inline == "" {
		name = filepath.Base(source.Path)
		if text, err = readFile(source.Path, name); err != nil {
			return nil, fmt.Errorf("read the Dockerfile: %w", err)
		}
		ignoreFiles = slices.Insert(ignoreFiles, 0, source.Path+ignoreName)
		if resolved, err := filepath.EvalSymlinks(source.Path); err == nil {
			if name, err := filepath.Rel(dir, resolved); err == nil && filepath.IsLocal(name) {
				c.Name = filepath.ToSlash(name)
			}
		}
	}
	if c.File, err = parse(name, text, source); err != nil {
		return nil, err
	}
	c.recipe = append([]string{source.Path}, ignoreFiles...)
	return c, c.readIgnoreFile(ignoreFiles)
}

func (c *Context) readIgnoreFile(candidates []string) error {
	for _, candidate := range candidates {
		text, err := readFile(candidate, filepath.Base(candidate))
		if err == nil {
			c.ignoreText = text
			break
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if c.Name == strayName {
		if c.ignoreText == nil {
			c.ignoreText = []byte(ignoreName)
		}
		c.ignoreText = append(c.ignoreText, "\n"+strayName+"\n"...)
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(c.ignoreText))
	if err == nil {
		c.ignore, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", ignoreName, err)
	}
	return nil
}

// ReadEverything is for a build whose base has ONBUILD triggers, which may copy any file.
func (c *Context) ReadEverything() { c.sources = []string{"."} }

// ReadsEverything reports whether any file of the context may be copied.
func (c *Context) ReadsEverything() bool { return slices.Contains(c.sources, ".") }

// reads reports whether the build may read name, and whether it may read something under it.
func (c *Context) reads(name string) (itself, below bool) {
	parts := strings.Split(name, "/")
	for _, source := range c.sources {
		if source == "." || strings.Contains(source, "**") {
			return true, true
		}
		pattern := strings.Split(source, "/")
		common := min(len(pattern), len(parts))
		if matched, err := doublestar.Match(path.Join(pattern[:common]...), path.Join(parts[:common]...)); matched || err != nil {
			itself, below = itself || len(parts) >= len(pattern), true
		}
	}
	return itself, below
}

// walk visits, in a fixed order, what the ignore file leaves of the context.
func (c *Context) walk(visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(c.dir, func(file string, entry fs.DirEntry, walkErr error) error {
		name, err := filepath.Rel(c.dir, file)
		if err != nil || name == "." {
			return cmp.Or(walkErr, err)
		}
		name = filepath.ToSlash(name)
		switch ignored, err := c.ignore.MatchesOrParentMatches(name); {
		case err != nil:
			return err
		case ignored && entry.IsDir() && (walkErr != nil || !c.ignore.Exclusions()):
			return fs.SkipDir
		case ignored:
			return nil
		case walkErr != nil:
			return walkErr
		case !entry.IsDir() && !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink:
			return nil
		}
		return visit(name, entry)
	})
}

// Uses reports whether a change to the file at this absolute path can change the image.
func (c *Context) Uses(file string) bool {
	if slices.Contains(c.recipe, file) {
		return true
	}
	name, err := filepath.Rel(c.given, file)
	if err != nil || !filepath.IsLocal(name) {
		return false
	}
	itself, _ := c.reads(filepath.ToSlash(name))
	ignored, _ := c.ignore.MatchesOrParentMatches(filepath.ToSlash(name))
	return itself && !ignored || filepath.ToSlash(name) == c.Name
}

// Named returns the absolute paths and globs of what the build asks for by name: its Dockerfile and the sources that it copies.
func (c *Context) Named() []string {
	var named []string
	if filepath.IsAbs(c.recipe[0]) {
		named = append(named, c.recipe[0])
	}
	for _, source := range c.sources {
		named = append(named, filepath.Join(c.given, source))
	}
	return named
}
