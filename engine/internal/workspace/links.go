package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// Link is a symbolic link that leads out of the repository, and so out of the sandbox.
type Link struct {
	Path     string `json:"path"`   // slash-separated, in the workspace
	Target   string `json:"target"` // absolute
	Writable bool   `json:"writable"`
}

// OutsideLinks returns the links that would lead out of a workspace with these options. It creates nothing.
func OutsideLinks(ctx context.Context, options Options) ([]Link, error) {
	options, strategy, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	planned := record{Options: options, Root: strategy.root()}
	links, err := strategy.links(ctx, planned.view(""))
	return leaving(planned.Root, links), err
}

func findLinks(ctx context.Context, source mirror.Source) (map[string]string, error) {
	links := map[string]string{}
	err := mirror.Walk(source.Dir, func(parent *os.Root, rel string, info fs.FileInfo) (err error) {
		switch {
		case source.Skip(rel, info.IsDir()) || info.IsDir() && !mirror.Readable(parent, info):
			return fs.SkipDir
		case mirror.IsLink(info.Mode()):
			links[rel], err = parent.Readlink(info.Name())
		}
		return errors.Join(err, ctx.Err())
	})
	return links, err
}

// leaving picks the links, given as path and target, that lead out of root.
func leaving(root string, links map[string]string) []Link {
	var outside []Link
	for _, rel := range slices.Sorted(maps.Keys(links)) {
		if target, leaves := relink(root, rel, links[rel]); leaves {
			writable := mirror.CanWrite(target) || !exists(target) && mirror.CanWrite(filepath.Dir(target))
			outside = append(outside, Link{Path: rel, Target: target, Writable: writable})
		}
	}
	return outside
}

// relink returns the target that a link of root needs in a copy. One that leads into root becomes
// relative, so that it leads into the copy wherever that is mounted. One that leaves becomes absolute.
func relink(root, rel, target string) (copied string, leaves bool) {
	dir := filepath.FromSlash(path.Dir(rel))
	if !filepath.IsAbs(target) {
		if filepath.IsLocal(filepath.Join(dir, target)) {
			return target, false
		}
		target = filepath.Join(root, dir, target)
	}
	for _, spelling := range []string{target, pathutil.Resolve(target)} {
		if inside, ok := relativeTo(root, spelling); ok {
			if relative, err := filepath.Rel(dir, filepath.FromSlash(inside)); err == nil {
				return relative, false
			}
		}
	}
	return target, true
}
