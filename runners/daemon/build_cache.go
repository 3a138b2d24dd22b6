package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/cuebox/cuebox/runners"
)

const imageSuffix = ".tar.zst"

// imageCache carries built images to other machines in a folder, each as its engine's archive.
// The compression has a checksum. A failure only costs a build, so it goes to the build's log.
type imageCache struct {
	// dir is empty if there is no such folder.
	dir string
	// archiver is nil for an engine that cannot take images out.
	archiver runners.ImageArchiver
	log      io.Writer
}

func (c imageCache) path(key string) string {
	return filepath.Join(c.dir, "images", "v1-"+key+imageSuffix)
}

// load reports whether the engine has been given the image of a key.
func (c imageCache) load(ctx context.Context, key string) bool {
	if c.dir == "" || c.archiver == nil {
		return false
	}
	// An engine may take an archive whose end it has not read, so the checksum comes first.
	err := c.read(key, func(archive io.Reader) error {
		_, err := io.Copy(io.Discard, archive)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false
	} else if err != nil {
		fmt.Fprintf(c.log, "%s is damaged: %v\n", c.path(key), errors.Join(err, os.Remove(c.path(key))))
		return false
	}
	if err := c.read(key, func(archive io.Reader) error { return c.archiver.LoadImage(ctx, archive) }); err != nil {
		fmt.Fprintf(c.log, "%s could not be loaded: %v\n", c.path(key), err)
		return false
	}
	fmt.Fprintln(c.log, "loaded from the cache folder")
	return true
}

func (c imageCache) read(key string, use func(io.Reader) error) error {
	file, err := os.Open(c.path(key))
	if err != nil {
		return err
	}
	defer file.Close()
	archive, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(16<<20))
	if err != nil {
		return err
	}
	defer archive.Close()
	return use(archive)
}

// store saves the image of a key, unless the folder has it.
func (c imageCache) store(ctx context.Context, key string) {
	if c.dir == "" || c.archiver == nil || os.Chtimes(c.path(key), time.Now(), time.Now()) == nil {
		return
	}
	if err := c.write(key, func(archive io.Writer) error { return c.archiver.SaveImage(ctx, builtRepository+":"+key, archive) }); err != nil {
		fmt.Fprintln(c.log, "the image could not be put into the cache folder:", err)
	}
	c.trim()
}

func (c imageCache) write(key string, fill func(io.Writer) error) error {
	dir := filepath.Dir(c.path(key))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	archive, err := zstd.NewWriter(draft, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2))
	if err == nil {
		err = errors.Join(fill(archive), archive.Close())
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), c.path(key))
}

// trim keeps the images that were used last, and drops those unused for a week and the drafts of killed programs.
func (c imageCache) trim() {
	dir := filepath.Dir(c.path(""))
	entries, _ := os.ReadDir(dir) // no folder, nothing to trim
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (strings.HasPrefix(info.Name(), "v1-") || strings.HasPrefix(info.Name(), ".draft-")) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, file := range files {
		if age := time.Since(file.ModTime()); i >= builtLimit || age > 7*24*time.Hour || age > time.Hour && !strings.HasSuffix(file.Name(), imageSuffix) {
			_ = os.Remove(filepath.Join(dir, file.Name())) // the next run tries again
		}
	}
}
