package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path"
)

// errTooMany ends a search that would take too long.
var errTooMany = errors.New("too many files")

// Differences returns the outermost paths at which the copy in dir is not as its index says: added,
// altered or removed. It leaves out what skip says, and gives up after limit entries.
func Differences(dir string, index *Node, limit int, skip func(rel string, isDir bool) bool) ([]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := differenceSearch{skip: skip, left: limit}
	err = s.folder(root, "", index)
	return s.found, err
}

type differenceSearch struct {
	skip  func(rel string, isDir bool) bool
	left  int
	found []string
}

func (s *differenceSearch) folder(dir *os.Root, rel string, index *Node) error {
	present, err := listByName(dir)
	if err != nil {
		return err
	}
	if s.left -= len(present); s.left < 0 {
		return errTooMany
	}
	for name, node := range index.Children {
		if present[name] == nil && !s.skip(join(rel, name), node.Mode.IsDir()) {
			s.found = append(s.found, join(rel, name))
		}
	}
	for name, info := range present {
		switch node, child := index.Child(name), join(rel, name); {
		case node != nil && !info.IsDir() && node.describes(dir, info), s.skip(child, info.IsDir()):
		case node == nil || !node.Mode.IsDir() || !info.IsDir():
			s.found = append(s.found, child)
		default:
			inner, err := dir.OpenRoot(name)
			if err != nil {
				return err
			}
			if err := errors.Join(s.folder(inner, child, node), inner.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}

// describes reports whether a file of the copy is still as it was made.
func (n *Node) describes(dir *os.Root, info fs.FileInfo) bool {
	return n.To.Matches(StampOf(dir.Name(), info)) || IsLink(n.Mode) && IsLink(info.Mode())
}

// Revert makes one path of the copy in dir what the index says. A source that has
// changed since is still reported by the next [Follow].
func Revert(source Source, dir string, index *Node, rel string) error {
	from, err := os.OpenRoot(source.Dir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer to.Close()
	return revert(source, from, to, rel, index.At(rel))
}

func revert(source Source, from, to *os.Root, rel string, node *Node) error {
	holder, err := to.OpenRoot(path.Dir(rel))
	if err != nil {
		return err
	}
	defer holder.Close()
	name := path.Base(rel)
	switch {
	case node == nil:
		return Remove(holder, name)
	case !node.Mode.IsDir():
		return revertFile(source, from, holder, rel, node)
	}
	errs := []error{Remove(holder, name), holder.Mkdir(name, 0o700)}
	for child, below := range node.Children {
		errs = append(errs, revert(source, from, to, join(rel, child), below))
	}
	return errors.Join(append(errs, holder.Chmod(name, node.Mode))...)
}

func revertFile(source Source, from, holder *os.Root, rel string, node *Node) error {
	origin, err := from.OpenRoot(path.Dir(rel))
	if err != nil {
		return err
	}
	defer origin.Close()
	want, err := origin.Lstat(path.Base(rel))
	if err != nil || want.Mode() != node.Mode {
		return err
	}
	if err := (&follower{source: source}).put(origin, holder, rel, want, node); err != nil || IsLink(node.Mode) {
		return err
	}
	made, err := holder.Lstat(want.Name())
	if err != nil {
		return err
	}
	node.To = StampOf(holder.Name(), made)
	if digest, _ := Digest(holder, want.Name()); digest == nil || node.digest == nil || *digest != *node.digest {
		*node = Node{Mode: node.Mode}
	}
	return nil
}
