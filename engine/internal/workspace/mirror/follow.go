package mirror

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Follow brings over what has changed in the source, at and below the given paths, since the index was
// made. All else in the copy in dir stays, whoever wrote it; with dir "" Follow only watches. It returns
// the files and links that really differ, and the empty folders that have come or gone.
func Follow(ctx context.Context, source Source, dir string, index *Node, paths []string) (_ []string, err error) {
	top := place{node: index}
	defer top.close()
	if top.from, err = os.OpenRoot(source.Dir); err == nil && dir != "" {
		top.to, err = os.OpenRoot(dir)
	}
	if err != nil {
		return nil, err
	}
	f := follower{source: source, started: time.Now()}
	for _, rel := range paths {
		var route []string
		if rel != "." {
			route = strings.Split(rel, "/")
		}
		if err = f.contents(ctx, top, "", route); err != nil {
			break
		}
	}
	slices.Sort(f.changed)
	return slices.Compact(f.changed), err
}

// Fingerprint notes the contents of every file of a fresh copy, so that Follow can still tell
// a file that was saved unchanged once its copy has been overwritten.
func Fingerprint(ctx context.Context, dir string, index *Node) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for rel, node := range index.All() {
		if node.Mode.IsRegular() && ctx.Err() == nil {
			group.Go(func() error {
				node.digest, _ = Digest(root, rel) // Without one, Follow errs towards "changed".
				return nil
			})
		}
	}
	return errors.Join(group.Wait(), ctx.Err())
}

type follower struct {
	source  Source
	started time.Time
	files   writer
	changed []string
}

// place is one folder, open in the source and in the copy. Either is nil where there is no such folder.
type place struct {
	from, to *os.Root
	node     *Node
}

func (p *place) close() {
	for _, root := range []*os.Root{p.from, p.to} {
		if root != nil {
			root.Close()
		}
	}
}

// contents follows the entry that route leads to, or with no route all that the folder has or had.
func (f *follower) contents(ctx context.Context, p place, dir string, route []string) error {
	if p.node.Children == nil {
		p.node.Children = map[string]*Node{}
	}
	if len(route) > 0 {
		return f.entry(ctx, p, join(dir, route[0]), route[1:])
	}
	var present map[string]fs.FileInfo
	if p.from != nil {
		var err error
		if present, err = listByName(p.from); err != nil {
			return at(dir, err)
		}
	}
	lost := slices.DeleteFunc(slices.Collect(maps.Keys(p.node.Children)), func(name string) bool { return present[name] != nil })
	for _, name := range slices.AppendSeq(lost, maps.Keys(present)) {
		if err := f.entry(ctx, p, join(dir, name), nil); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) entry(ctx context.Context, p place, rel string, route []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := path.Base(rel)
	want, err := Lstat(p.from, name)
	if err != nil {
		return at(rel, err)
	}
	if want != nil && !f.source.holds(rel, want) {
		want = nil
	}
	if old := p.node.Children[name]; old != nil && (want == nil || want.IsDir() != old.Mode.IsDir()) {
		if err := f.drop(ctx, p, rel); err != nil {
			return at(rel, err)
		}
	}
	switch {
	case want == nil:
		return nil
	case want.IsDir():
		err = f.folder(ctx, p, rel, want, route)
	default:
		err = f.file(p, rel, want)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was deleted meanwhile, which is a change of its own.
	}
	if errors.Is(err, fs.ErrPermission) && p.to == nil {
		return nil // With no copy to make, what cannot be read is merely not watched.
	}
	return at(rel, err)
}

// drop removes what the source has lost. A folder stays while it holds something that never came from there.
func (f *follower) drop(ctx context.Context, p place, rel string) error {
	name := path.Base(rel)
	inner := place{node: p.node.Children[name]}
	delete(p.node.Children, name)
	if len(inner.node.Children) == 0 {
		f.changed = append(f.changed, rel)
	}
	switch have, err := Lstat(p.to, name); {
	case have == nil && !inner.node.Mode.IsDir():
		return err
	case !inner.node.Mode.IsDir():
		return Remove(p.to, name)
	case have != nil && have.IsDir() && !isMount(p.to, have):
		_ = p.to.Chmod(name, have.Mode()|0o700) // If this matters, the removal says so.
		inner.to, _ = p.to.OpenRoot(name)
	}
	err := f.contents(ctx, inner, rel, nil)
	if inner.close(); inner.to != nil {
		_ = p.to.Remove(name)
	}
	return err
}

func (f *follower) folder(ctx context.Context, p place, rel string, want fs.FileInfo, route []string) (err error) {
	name := want.Name()
	isNew := p.node.Children[name] == nil
	if isNew {
		p.node.Children[name], route = &Node{}, nil
	}
	inner := place{node: p.node.Children[name]}
	defer inner.close()
	modeChanged := inner.node.Mode != want.Mode()
	inner.node.Mode = want.Mode()
	if inner.from, err = p.from.OpenRoot(name); err != nil {
		return err
	}
	if p.to != nil {
		var mode fs.FileMode
		if mode, err = makeWritable(p.to, want); err != nil {
			return err
		}
		if modeChanged {
			mode = want.Mode()
		}
		if modeChanged || mode&0o700 != 0o700 {
			defer func() { err = errors.Join(err, p.to.Chmod(name, mode)) }()
		}
		if inner.to, err = p.to.OpenRoot(name); err != nil {
			return err
		}
	}
	err = f.contents(ctx, inner, rel, route)
	if isNew && len(inner.node.Children) == 0 {
		f.changed = append(f.changed, rel)
	}
	return err
}

// makeWritable leaves a real, writable folder under want's name, and returns the mode that it should end up with.
func makeWritable(parent *os.Root, want fs.FileInfo) (fs.FileMode, error) {
	name := want.Name()
	have, err := Lstat(parent, name)
	switch {
	case err != nil:
		return 0, err
	case have == nil || !have.IsDir():
		if err := errors.Join(Remove(parent, name), parent.Mkdir(name, 0o700)); err != nil {
			return 0, err
		}
		return want.Mode(), parent.Chmod(name, want.Mode()|0o700)
	case have.Mode()&0o700 != 0o700:
		return have.Mode(), parent.Chmod(name, have.Mode()|0o700)
	}
	return have.Mode(), nil
}

func (f *follower) file(p place, rel string, want fs.FileInfo) (err error) {
	name := want.Name()
	old := p.node.Children[name]
	node := &Node{Mode: want.Mode(), From: f.source.stamp(p.from.Name(), want, f.started)}
	if old != nil && old.From.Matches(node.From) {
		return nil
	}
	if IsLink(node.Mode) {
		node.Target, err = p.from.Readlink(name)
	} else {
		node.digest, err = Digest(p.from, name)
	}
	if err != nil {
		return err
	}
	if old != nil && p.unchanged(name, old, node) {
		old.From, old.digest = node.From, node.digest
		return nil
	}
	if p.to != nil {
		if err := f.put(p.from, p.to, rel, want, node); err != nil {
			return err
		}
		if made, _ := Lstat(p.to, name); made != nil {
			node.To = StampOf(p.to.Name(), made)
			node.digest, _ = Digest(p.to, name) // The source may have moved on since it was read.
		}
	}
	p.node.Children[name] = node
	f.changed = append(f.changed, rel)
	return nil
}

func (f *follower) put(from, to *os.Root, rel string, want fs.FileInfo, node *Node) error {
	have, err := Lstat(to, want.Name())
	if err != nil {
		return err
	}
	if IsLink(want.Mode()) {
		return putLink(to, want.Name(), f.source.relink(rel, node.Target), want, have)
	}
	return f.files.put(from, to, want.Name(), want, have, true)
}

// unchanged reports whether a file is known to be what it was when it was last copied.
func (p place) unchanged(name string, old, node *Node) bool {
	if old.Mode != node.Mode || IsLink(node.Mode) {
		return old.Mode == node.Mode && old.Target == node.Target
	}
	digest := old.digest
	if digest == nil {
		if have, _ := Lstat(p.to, name); have != nil && old.To.Matches(StampOf(p.to.Name(), have)) {
			digest, _ = Digest(p.to, name)
		}
	}
	return digest != nil && *digest == *node.digest
}

// Lstat describes an entry of a folder. It returns nil, and no error, if the entry or the folder is missing.
func Lstat(dir *os.Root, name string) (fs.FileInfo, error) {
	if dir == nil {
		return nil, nil
	}
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}
