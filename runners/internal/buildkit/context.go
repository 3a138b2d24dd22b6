package buildkit

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tonistiigi/fsutil"
	"github.com/tonistiigi/fsutil/types"

	"github.com/cuebox/cuebox/runners"
)

// spooledContext lets BuildKit read a tar stream's files in any order.
// Unpacked instead, they would lose their modes and links on Windows.
type spooledContext struct {
	spool *os.File
	files folder
}

func spoolContext(archive io.Reader) (*spooledContext, error) {
	spool, err := os.CreateTemp("", "cuebox-context")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // Where an open file can be removed, not even a kill leaves it behind.
	c := &spooledContext{spool: spool, files: folder{}}
	if err := c.read(tar.NewReader(archive)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *spooledContext) close() {
	c.spool.Close()
	_ = os.Remove(c.spool.Name())
}

func (c *spooledContext) read(archive *tar.Reader) error {
	for offset := int64(0); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size, err := io.Copy(c.spool, archive)
		if err != nil {
			return err
		}
		c.files[path.Clean(header.Name)] = contextFile{header, io.NewSectionReader(c.spool, offset, size)}
		offset += size
	}
}

// mounts returns the two folders that the Dockerfile frontend asks for.
func (c *spooledContext) mounts(b runners.Build) map[string]fsutil.FS {
	visible, recipe := folder{}, folder{}
	for name, file := range c.files {
		if name != "." && !slices.Contains(b.Hidden, name) {
			visible.add(name, file)
		}
	}
	if dockerfile, found := c.files[dockerfileOf(b)]; found {
		// The context holds nothing more to leave out, and a Dockerfile's own ignore file overrides .dockerignore.
		const nothing = "#\n"
		name := path.Base(dockerfileOf(b))
		recipe[name] = dockerfile
		recipe[name+".dockerignore"] = contextFile{&tar.Header{Mode: 0o644, Size: int64(len(nothing))}, strings.NewReader(nothing)}
	}
	return map[string]fsutil.FS{"context": visible, "dockerfile": recipe}
}

// folder is an [fsutil.FS]. Its keys are slash-separated paths.
type folder map[string]contextFile

type contextFile struct {
	header  *tar.Header
	content io.ReaderAt
}

// add also adds the parents that an archive leaves out.
func (f folder) add(name string, file contextFile) {
	f[name] = file
	for dir := path.Dir(name); dir != "." && f[dir].header == nil; dir = path.Dir(dir) {
		f[dir] = contextFile{header: &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: file.header.ModTime}}
	}
}

func (f folder) Open(name string) (io.ReadCloser, error) {
	file := f[filepath.ToSlash(name)]
	if file.content == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(io.NewSectionReader(file.content, 0, file.header.Size)), nil
}

func (f folder) Walk(_ context.Context, target string, visit fs.WalkDirFunc) error {
	skipped := "/" // No name begins with it.
	for _, name := range f.below(path.Clean("/" + filepath.ToSlash(target))[1:]) {
		if strings.HasPrefix(name, skipped) {
			continue
		}
		header := f[name].header
		entry := &fsutil.DirEntryInfo{Stat: &types.Stat{
			Path: filepath.FromSlash(name), Mode: uint32(header.FileInfo().Mode()), Size: header.Size,
			ModTime: header.ModTime.UnixNano(), Linkname: header.Linkname,
		}}
		switch err := visit(entry.Path, entry, nil); {
		case errors.Is(err, fs.SkipDir) && entry.IsDir():
			skipped = name + "/"
		case errors.Is(err, fs.SkipDir):
			skipped, _ = path.Split(name)
		case err != nil:
			return err
		}
	}
	return nil
}

// below returns root and all that it holds, in the order of a walk. An empty root is the folder itself.
func (f folder) below(root string) []string {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(f)), func(name string) bool {
		return root != "" && name != root && !strings.HasPrefix(name, root+"/")
	})
	// The separator sorts before any other character.
	slices.SortFunc(names, func(a, b string) int {
		return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
	})
	return names
}
