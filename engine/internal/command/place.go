package command

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Place is where a step leaves its files: a container, or the workspace.
type Place struct {
	session *session.Session
	// container is its real name, or empty on the host.
	container string
	// dir is the step's working folder: absolute in a container, and else relative to the workspace.
	dir string
}

// File is a plain file in a [Place]. Name leads to it from the step's working folder, or is absolute.
type File struct {
	Name     string
	Size     int64
	Modified time.Time
	Content  io.Reader
}

// PlaceOf returns the place of a step that is about to run. It makes the step's container, so that what is there already can be seen.
func (x *Executor) PlaceOf(ctx context.Context, step plan.Step) (Place, error) {
	s := x.session
	if step.OneOff == nil && step.Container == "" {
		return Place{session: s, dir: path.Join(".", strings.TrimPrefix(step.Dir, plan.WorkspaceDir))}, nil
	}
	planned, dir := s.Plan.Container(step.Container), step.Dir
	if step.OneOff != nil {
		planned, dir = step.OneOff.Container, ""
	}
	values := s.ValuesInside(planned)
	place := Place{session: s, container: s.Named(planned.Name), dir: values.String(dir)}
	if !path.IsAbs(place.dir) {
		home := values.String(planned.Dir)
		if home == "" {
			image, err := s.Sandbox.Image(ctx, runners.ImageRequest{Ref: values.String(planned.Image), Platform: planned.Platform, Policy: "never"})
			if err != nil {
				return Place{}, err
			}
			home = image.Dir
		}
		place.dir = path.Join("/", home, place.dir)
	}
	if step.OneOff == nil {
		return place, nil
	}
	if step.Warm != "" {
		name, err := x.warm(ctx, step)
		if !errors.Is(err, runners.ErrNoProgram) {
			place.container = name
			return place, err
		}
	}
	create, err := x.Prepare(*step.OneOff)
	if err != nil {
		return Place{}, err
	}
	return place, s.Stack.Create(ctx, create)
}

// Refresh brings in what the step has written on another machine. It comes before Glob and Open.
func (p Place) Refresh(ctx context.Context) error {
	if p.container != "" {
		return nil
	}
	return p.session.Files.PullReadable(ctx)
}

// Glob visits the files that match.
func (p Place) Glob(ctx context.Context, glob string, visit func(File) error) error {
	if !strings.ContainsAny(glob, `*?[{\`) {
		return p.Open(ctx, glob, visit)
	}
	base, pattern := doublestar.SplitPattern(path.Clean(glob))
	return p.walk(ctx, base, pattern, visit)
}

// Open visits one file, if it exists. On the host, one outside the workspace does not.
func (p Place) Open(ctx context.Context, name string, visit func(File) error) error {
	return p.walk(ctx, name, ".", visit)
}

func (p Place) walk(ctx context.Context, base, pattern string, visit func(File) error) error {
	if p.container == "" {
		return p.walkWorkspace(base, pattern, visit)
	}
	instance, err := p.session.Sandbox.Attach(p.container)
	if err != nil {
		return err
	}
	root := path.Clean(base)
	if !path.IsAbs(root) {
		root = path.Join(p.dir, root)
	}
	err = instance.Read(ctx, root, func(header *tar.Header, content io.Reader) error {
		name := path.Join(".", strings.TrimPrefix(path.Join("/", header.Name), root))
		if header.Typeflag != tar.TypeReg || !doublestar.MatchUnvalidated(pattern, name) {
			return nil
		}
		return visit(File{Name: path.Join(base, name), Size: header.Size, Modified: header.ModTime, Content: content})
	})
	if errors.Is(err, runners.ErrNotFound) {
		return nil
	}
	return err
}

func (p Place) walkWorkspace(base, pattern string, visit func(File) error) error {
	inside := path.Join(p.dir, filepath.ToSlash(base))
	if path.IsAbs(base) || filepath.IsAbs(base) {
		inside, _ = filepath.Rel(p.session.Handle.Record().Workspace, base) // empty, and so not local, on another drive
	}
	if !filepath.IsLocal(inside) {
		return nil
	}
	root, err := os.OpenRoot(p.session.Files.Local().Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	open := func(name string, _ fs.DirEntry) error {
		info, err := root.Stat(filepath.Join(inside, name))
		if err != nil || !info.Mode().IsRegular() {
			return nil // It is gone, leads out of the workspace, or could keep its reader waiting.
		}
		file, err := root.Open(filepath.Join(inside, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(File{Name: path.Join(base, name), Size: info.Size(), Modified: info.ModTime(), Content: file})
	}
	if pattern == "." {
		return open(".", nil)
	}
	folder, err := fs.Sub(root.FS(), filepath.ToSlash(inside))
	if err != nil {
		return err
	}
	return doublestar.GlobWalk(folder, pattern, open, doublestar.WithNoFollow())
}
