package workspace

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Copies is a temporary folder of files that only a container engine could read: other users' files
// in a workspace, or a container's own. Nothing that an archive holds can lead out of it.
type Copies struct {
	root *os.Root
	// prefix is the path from root to the folder that names are relative to.
	prefix string
	// replaced holds the paths from root that the copies stand in for.
	replaced map[string]bool
	unlinked []string
}

// NewCopies makes an empty one in the folder parent.
func NewCopies(parent string) (*Copies, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(pathutil.Resolve(parent), "copies-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &Copies{root: root, prefix: ".", replaced: map[string]bool{}}, err
}

// Overlay returns empty copies that Diff, Apply and Collect read in place of these paths from Top, until they are closed.
func (w *Workspace) Overlay(parent string, paths []string) (*Copies, error) {
	c, err := NewCopies(parent)
	if err != nil {
		return nil, err
	}
	if w.record.Strategy != None {
		c.prefix = w.record.topFolder()
	}
	for _, rel := range paths {
		c.replaced[path.Join(c.prefix, rel)] = true
	}
	w.copies = c
	return c, c.root.MkdirAll(path.Join(c.prefix, w.FromTop(".")), 0o700)
}

// Close removes the copies. It may be called on nil.
func (c *Copies) Close() {
	if c != nil {
		clear(c.replaced)
		c.root.Close()
		_ = mirror.RemoveAll(c.root.Name()) // What stays goes with the sandbox.
	}
}

func (c *Copies) dir() string { return filepath.Join(c.root.Name(), filepath.FromSlash(c.prefix)) }

func (c *Copies) inUse() bool { return c != nil && len(c.replaced) > 0 }

// covers reports whether a path from the root is to be read from the copies.
func (c *Copies) covers(rel string) bool {
	if !c.inUse() {
		return false
	}
	for !c.replaced[rel] && rel != "." {
		rel = path.Dir(rel)
	}
	return c.replaced[rel]
}

// Add stores a file, folder or link, and passes over anything else.
func (c *Copies) Add(header *tar.Header, content io.Reader) error {
	name, mode := path.Join(c.prefix, header.Name), header.FileInfo().Mode().Perm()
	if err := c.root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return cmp.Or(c.root.MkdirAll(name, 0o700), c.root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return c.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		if c.root.Link(path.Join(c.prefix, header.Linkname), name) != nil {
			c.unlinked = append(c.unlinked, header.Name)
		}
	case tar.TypeReg:
		file, err := c.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(mode|0o600), file.Close())
	}
	return nil
}

// Unlinked names the hard links whose content came under a name that was not added. Each must be read again by itself.
func (c *Copies) Unlinked() []string { return c.unlinked }
