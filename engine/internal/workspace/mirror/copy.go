package mirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Source is a tree to be copied.
type Source struct {
	Dir string
	// Skip leaves out an entry and all below it. It is called from several goroutines.
	Skip func(rel string, isDir bool) bool
	// Relink gives the target that a link gets in the copy.
	Relink func(rel, target string) string
	// Frozen says that nothing writes to the tree, so that even its newest stamps can be trusted.
	Frozen bool
}

func (s Source) holds(rel string, info fs.FileInfo) bool {
	return Copyable(info.Mode()) && (s.Skip == nil || !s.Skip(rel, info.IsDir()))
}

func (s Source) relink(rel, target string) string {
	if s.Relink == nil {
		return target
	}
	return s.Relink(rel, target)
}

func (s Source) stamp(dir string, info fs.FileInfo, started time.Time) Stamp {
	stamp := StampOf(dir, info)
	if s.Frozen || stamp.Trusted(started) {
		return stamp
	}
	return Stamp{}
}

// Copyable reports whether a mode is that of a file, folder or link, unlike a socket, FIFO or device.
func Copyable(mode fs.FileMode) bool {
	return mode.IsRegular() || mode.IsDir() || IsLink(mode)
}

// IsLink reports whether a mode is that of a symbolic link.
func IsLink(mode fs.FileMode) bool { return mode&fs.ModeSymlink != 0 }

// Target is where a copy goes.
type Target struct {
	Dir string
	// Carry names folders that keep what was written to them, and take only the source's own changes.
	Carry []string
	// InPlace keeps the inodes of files and folders, which containers may have mounted.
	InPlace bool
}

type copier struct {
	source  Source
	target  Target
	started time.Time
	workers chan struct{}
	files   writer
}

// Copy makes the target equal to the source, and updates index, which describes the previous copy.
func Copy(ctx context.Context, source Source, target Target, index *Node) error {
	if err := os.MkdirAll(target.Dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(source.Dir)
	if err != nil {
		return err
	}
	if err := os.Chmod(target.Dir, info.Mode()|0o700); err != nil {
		return err
	}
	from, err := os.OpenRoot(source.Dir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(target.Dir)
	if err != nil {
		return err
	}
	defer to.Close()

	c := &copier{source: source, target: target, started: time.Now(), workers: make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 16))}
	index.Mode = info.Mode()
	if err := c.contents(ctx, from, to, "", index); err != nil {
		return err
	}
	return os.Chtimes(target.Dir, time.Time{}, info.ModTime())
}

// contents makes the entries of one folder equal. Subfolders go to other goroutines while any are free.
func (c *copier) contents(ctx context.Context, from, to *os.Root, dir string, node *Node) error {
	wanted, err := List(from, ".")
	if err != nil {
		return at(dir, err)
	}
	wanted = slices.DeleteFunc(wanted, func(info fs.FileInfo) bool { return !c.source.holds(join(dir, info.Name()), info) })
	present, err := listByName(to)
	if err != nil {
		return at(dir, err)
	}
	known := node.Children
	node.Children = make(map[string]*Node, len(wanted))
	for _, info := range wanted {
		child := known[info.Name()]
		if child == nil || child.Mode.Type() != info.Mode().Type() {
			child = &Node{}
		}
		node.Children[info.Name()] = child
	}
	// Extra entries go first: where case is ignored, one may have the name of a wanted entry.
	for name, info := range present {
		if node.Children[name] == nil {
			if err := c.removeExtra(to, join(dir, name), info); err != nil {
				return at(join(dir, name), err)
			}
		}
	}

	var group sync.WaitGroup
	errs := make([]error, len(wanted))
	for i, info := range wanted {
		if errs[i] = ctx.Err(); errs[i] != nil {
			break
		}
		e := entry{from, to, join(dir, info.Name()), info, present[info.Name()], node.Children[info.Name()]}
		if info.IsDir() && c.reserveWorker() {
			group.Go(func() {
				errs[i] = c.entry(ctx, e)
				<-c.workers
			})
		} else if errs[i] = c.entry(ctx, e); errs[i] != nil {
			break
		}
	}
	group.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) reserveWorker() bool {
	select {
	case c.workers <- struct{}{}:
		return true
	default:
		return false
	}
}

// entry is one name in a pair of open folders.
type entry struct {
	from, to *os.Root
	rel      string
	want     fs.FileInfo
	have     fs.FileInfo // nil if the copy lacks it
	node     *Node
}

func (c *copier) entry(ctx context.Context, e entry) error {
	var err error
	if e.want.IsDir() {
		err = c.folder(ctx, e)
	} else {
		err = c.file(e)
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, again := e.from.Lstat(e.want.Name()); errors.Is(again, fs.ErrNotExist) {
			*e.node = Node{} // It was deleted while we copied.
			return Remove(e.to, e.want.Name())
		}
	}
	return at(e.rel, err)
}

func (c *copier) file(e entry) error {
	name, node := e.want.Name(), e.node
	stamp := c.source.stamp(e.from.Name(), e.want, c.started)
	if e.have != nil && node.From.Matches(stamp) && node.To.Matches(StampOf(e.to.Name(), e.have)) && !IsLink(node.Mode) {
		return nil
	}
	*node = Node{Mode: e.want.Mode(), From: stamp, To: node.To}
	var err error
	if IsLink(node.Mode) {
		if node.Target, err = e.from.Readlink(name); err != nil {
			return err
		}
		err = putLink(e.to, name, c.source.relink(e.rel, node.Target), e.want, e.have)
	} else {
		err = c.files.put(e.from, e.to, name, e.want, e.have, c.target.InPlace)
	}
	if err != nil {
		return err
	}
	made, err := e.to.Lstat(name)
	if err == nil {
		node.To = StampOf(e.to.Name(), made)
	}
	return err
}

func (c *copier) folder(ctx context.Context, e entry) error {
	name := e.want.Name()
	if e.have != nil && e.have.IsDir() && slices.Contains(c.target.Carry, e.rel) {
		return c.carry(ctx, e)
	}
	have, err := c.prepareFolder(e)
	if err != nil {
		return err
	}
	from, err := e.from.OpenRoot(name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := e.to.OpenRoot(name)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := c.contents(ctx, from, to, e.rel, e.node); err != nil {
		return err
	}

	if have.Mode() != e.want.Mode() {
		if err := e.to.Chmod(name, e.want.Mode()); err != nil {
			return err
		}
	}
	e.node.Mode, e.node.From, e.node.To = e.want.Mode(), StampOf(e.from.Name(), e.want), StampOf(e.to.Name(), have)
	// Most folders of a reused copy are untouched, and looking is cheaper than writing.
	if now, err := e.to.Lstat(name); err != nil || now.ModTime().Equal(e.want.ModTime()) {
		return err
	}
	return e.to.Chtimes(name, time.Time{}, e.want.ModTime())
}

// prepareFolder leaves a folder that can be written to, and returns how it looks.
func (c *copier) prepareFolder(e entry) (fs.FileInfo, error) {
	name := e.want.Name()
	if e.have != nil && e.have.IsDir() && (c.target.InPlace || Owned(e.have)) {
		if e.node.To.Inode != StampOf(e.to.Name(), e.have).Inode && isMount(e.to, e.have) {
			return nil, errMounted
		}
		if e.have.Mode()&0o700 == 0o700 {
			return e.have, nil
		}
		if err := e.to.Chmod(name, e.have.Mode()|0o700); err != nil {
			return nil, err
		}
		return e.to.Lstat(name)
	}
	if e.have != nil {
		if err := Remove(e.to, name); err != nil {
			return nil, err
		}
	}
	if err := e.to.Mkdir(name, e.want.Mode().Perm()|0o700); err != nil {
		return nil, err
	}
	return e.to.Lstat(name)
}

func (c *copier) carry(ctx context.Context, e entry) error {
	if isMount(e.to, e.have) {
		return errMounted
	}
	f := follower{source: c.source, started: c.started}
	parent := &Node{Children: map[string]*Node{e.want.Name(): e.node}}
	return f.entry(ctx, place{from: e.from, to: e.to, node: parent}, e.rel, nil)
}

// removeExtra removes what the source does not have, but for the carried folders in it.
func (c *copier) removeExtra(parent *os.Root, rel string, info fs.FileInfo) error {
	leadsToCarried := func(carried string) bool { return strings.HasPrefix(carried+"/", rel+"/") }
	if !info.IsDir() || !slices.ContainsFunc(c.target.Carry, leadsToCarried) || isMount(parent, info) {
		return Remove(parent, info.Name())
	}
	if slices.Contains(c.target.Carry, rel) {
		return nil
	}
	dir, err := parent.OpenRoot(info.Name())
	if err != nil {
		return err
	}
	entries, err := List(dir, ".")
	for _, child := range entries {
		err = errors.Join(err, c.removeExtra(dir, join(rel, child.Name()), child))
	}
	dir.Close()
	_ = parent.Remove(info.Name()) // It stays if it does hold a carried folder.
	return err
}

// List describes the entries of a folder, in no fixed order.
func List(root *os.Root, dir string) ([]fs.FileInfo, error) {
	f, err := root.OpenFile(dir, os.O_RDONLY|nonBlocking, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdir(-1)
}

func listByName(dir *os.Root) (map[string]fs.FileInfo, error) {
	entries, err := List(dir, ".")
	byName := make(map[string]fs.FileInfo, len(entries))
	for _, info := range entries {
		byName[info.Name()] = info
	}
	return byName, err
}
