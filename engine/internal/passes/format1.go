package passes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"
)

// digestFormat1 is how keys of format 1 covered a checkout: the names, kinds, executable bits and contents
// of all under root, but for .git, what a glob of exclude matches, and the absolute paths in skip.
func digestFormat1(ctx context.Context, root string, exclude, skip []string) (string, error) {
	var (
		lines   []*string
		readers errgroup.Group
	)
	readers.SetLimit(runtime.NumCPU())
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		excluded := slices.ContainsFunc(exclude, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
		switch left := name != "." && (excluded || entry.Name() == ".git" || slices.Contains(skip, path)); {
		case left && entry.IsDir():
			return fs.SkipDir
		case left:
			return nil
		case err != nil:
			return err
		}
		line := new(string)
		lines = append(lines, line)
		readers.Go(func() error {
			content, err := describe(path, entry)
			*line = fmt.Sprintf("%q %s\n", name, content)
			return err
		})
		return context.Cause(ctx)
	})
	if readErr := readers.Wait(); err == nil {
		err = readErr
	}
	hash := sha256.New()
	for _, line := range lines {
		_, _ = io.WriteString(hash, *line)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func describe(path string, entry fs.DirEntry) (string, error) {
	if entry.Type() == fs.ModeSymlink {
		target, err := os.Readlink(path)
		return fmt.Sprintf("link %q", target), err
	} else if !entry.Type().IsRegular() {
		return entry.Type().String(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("file %t %x", info.Mode()&0o100 != 0, hash.Sum(nil)), err
}
