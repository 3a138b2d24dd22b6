package daemon

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/cuebox/cuebox/runners"
	"github.com/cuebox/cuebox/runners/internal/posix"
)

// copyOut reads a container's file or folder through the engine, and calls it name.
func copyOut(ctx context.Context, engine runners.Containers, container, source, name string, visit runners.Visit) error {
	rename := func(entry string) string {
		below := path.Clean("/" + entry)[1:]
		if source != "/" {
			_, below, _ = strings.Cut(below, "/")
		}
		return path.Join(name, below)
	}
	copyFrom := func(w io.Writer) error { return engine.CopyFrom(ctx, container, source, w) }
	return posix.ReadArchive(copyFrom, rename, func(header *tar.Header, content io.Reader) error {
		if engine.Info().Name == "podman" {
			header.Uid, header.Gid = runners.UnknownOwner, runners.UnknownOwner
		}
		return visit(header, content)
	})
}

// Read follows a link itself, since Docker copies the link and Podman what it leads to.
func (i *instance) Read(ctx context.Context, file string, visit runners.Visit) error {
	const maxLinks = 16
	source := path.Clean(file)
	name := cmp.Or(source[1:], ".")
	for range maxLinks {
		var target string
		err := copyOut(ctx, i.place.engine, i.name, source, name, func(header *tar.Header, content io.Reader) error {
			if header.Name == name && header.Typeflag == tar.TypeSymlink {
				target = header.Linkname
				return nil
			}
			return visit(header, content)
		})
		if err != nil || target == "" {
			return err
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(source), target)
		}
		source = path.Clean(target)
	}
	return fmt.Errorf("%s leads through more than %d links", file, maxLinks)
}
