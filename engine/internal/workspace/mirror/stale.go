package mirror

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Stale returns the outermost paths at which the source may have changed since the index was made, for
// [Follow] to look at. It goes by stamps alone, writes nothing, and reads folders side by side.
func Stale(ctx context.Context, source Source, index *Node) ([]string, error) {
	root, err := os.OpenRoot(source.Dir)
	if err != nil {
		return nil, err
	}
	s := &staleSearch{source: source}
	s.workers.SetLimit(min(2*runtime.GOMAXPROCS(0), 16))
	s.folder(ctx, root, "", index)
	_ = s.workers.Wait()
	slices.Sort(s.found)
	return s.found, ctx.Err()
}

type staleSearch struct {
	source  Source
	workers errgroup.Group
	mu      sync.Mutex
	found   []string
}

func (s *staleSearch) add(rel string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found = append(s.found, rel)
}

// folder closes dir. What it cannot read is stale, and Follow says what is wrong with it.
func (s *staleSearch) folder(ctx context.Context, dir *os.Root, rel string, index *Node) {
	defer dir.Close()
	entries, err := List(dir, ".")
	if err != nil || ctx.Err() != nil {
		s.add(cmp.Or(rel, "."))
		return
	}
	known := 0
	for _, info := range entries {
		node, child := index.Child(info.Name()), join(rel, info.Name())
		if node != nil {
			known++
		}
		switch held := s.source.holds(child, info); {
		case !held && node == nil:
		case !held || node == nil || node.Mode != info.Mode():
			s.add(child)
		case info.IsDir():
			s.descend(ctx, dir, child, info.Name(), node)
		case !node.From.Matches(StampOf(dir.Name(), info)):
			s.add(child)
		}
	}
	if known == len(index.Children) {
		return
	}
	present := map[string]bool{}
	for _, info := range entries {
		present[info.Name()] = true
	}
	for name := range index.Children {
		if !present[name] {
			s.add(join(rel, name))
		}
	}
}

func (s *staleSearch) descend(ctx context.Context, parent *os.Root, rel, name string, node *Node) {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		s.add(rel)
		return
	}
	search := func() error {
		s.folder(ctx, dir, rel, node)
		return nil
	}
	if !s.workers.TryGo(search) {
		_ = search()
	}
}

// Survey returns the index of a source that is not copied. It reads no file, and passes over folders that it may not read.
func Survey(ctx context.Context, source Source) (*Node, error) {
	index, started := &Node{}, time.Now()
	err := Walk(source.Dir, func(parent *os.Root, rel string, info fs.FileInfo) error {
		if !source.holds(rel, info) {
			return fs.SkipDir
		}
		holder := index.At(rel[:max(0, len(rel)-len(info.Name())-1)])
		if holder.Children == nil {
			holder.Children = map[string]*Node{}
		}
		holder.Children[info.Name()] = &Node{Mode: info.Mode(), From: source.stamp(parent.Name(), info, started)}
		if info.IsDir() && !Readable(parent, info) {
			return fs.SkipDir
		}
		return ctx.Err()
	})
	return index, errors.Join(err, ctx.Err())
}
