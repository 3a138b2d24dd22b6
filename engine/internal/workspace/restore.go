package workspace

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

var errDamaged = errors.New("the archive is damaged")

// Restore makes a workspace from what Archive wrote. A damaged archive leaves nothing behind.
func (s *Store) Restore(ctx context.Context, id string, in io.Reader) (*Workspace, error) {
	home, err := s.claim(id)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(home, 0o700); err != nil {
		return nil, err
	}
	if err := extract(ctx, home, in); err != nil {
		return nil, errors.Join(fmt.Errorf("restore the workspace: %w", err), s.discard(home))
	}
	return s.Open(id)
}

// The record waits under this name until all else is there, so that nobody opens half a workspace.
const pendingRecord = recordFile + ".pending"

type extractor struct {
	root    *os.Root
	in      *tar.Reader
	sum     hash.Hash
	folders []*tar.Header
	made    map[string]byte // the type of each entry so far
}

func extract(ctx context.Context, home string, in io.Reader) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	x := extractor{root: root, in: tar.NewReader(in), sum: sha256.New(), made: map[string]byte{}}
	for ctx.Err() == nil {
		h, err := x.in.Next()
		switch {
		case err != nil:
			return fmt.Errorf("%w: %w", errDamaged, err)
		case h.Name == checksumFile:
			return x.finish()
		}
		sumHeader(x.sum, h)
		if err := x.entry(h); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (x *extractor) entry(h *tar.Header) error {
	if h.Name == recordFile && h.Typeflag == tar.TypeReg {
		return x.record(h)
	}
	isTop := (h.Name == treeDir || h.Name == baseDir) && h.Typeflag == tar.TypeDir
	if h.Name != path.Clean(h.Name) || !isTop && x.made[path.Dir(h.Name)] != tar.TypeDir {
		return fmt.Errorf("%w: %q is out of place", errDamaged, h.Name)
	}
	x.made[h.Name] = h.Typeflag
	switch {
	case h.Typeflag == tar.TypeDir:
		x.folders = append(x.folders, h)
		return x.root.Mkdir(h.Name, 0o700)
	case h.Typeflag == tar.TypeSymlink:
		if err := x.root.Symlink(h.Linkname, h.Name); err != nil {
			return err
		}
		return mirror.SetLinkTime(filepath.Join(x.root.Name(), h.Name), h.ModTime)
	case h.Typeflag == tar.TypeReg:
		return x.file(h.Name, h, io.TeeReader(x.in, x.sum))
	case h.Typeflag == tar.TypeLink && x.made[h.Linkname] == tar.TypeReg:
		twin, err := x.root.Open(h.Linkname)
		if err != nil {
			return err
		}
		defer twin.Close()
		return x.file(h.Name, h, twin)
	}
	return fmt.Errorf("%w: %q is of an unknown kind", errDamaged, h.Name)
}

// record comes first, so that an archive of another format is refused before it is misread.
func (x *extractor) record(h *tar.Header) error {
	if err := x.file(pendingRecord, h, io.TeeReader(x.in, x.sum)); err != nil {
		return err
	}
	var r record
	return readStored(filepath.Join(x.root.Name(), pendingRecord), &r, &r.Format, recordFormat)
}

func (x *extractor) file(name string, h *tar.Header, content io.Reader) error {
	f, err := x.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: %w", errDamaged, err)
	}
	return errors.Join(err, f.Close(), x.describe(name, h))
}

func (x *extractor) describe(name string, h *tar.Header) error {
	return errors.Join(x.root.Chtimes(name, time.Time{}, h.ModTime), x.root.Chmod(name, h.FileInfo().Mode()&(os.ModePerm|os.ModeSticky)))
}

func (x *extractor) finish() error {
	want, err := io.ReadAll(io.LimitReader(x.in, 2*sha256.Size))
	if err != nil || string(want) != fmt.Sprintf("%x", x.sum.Sum(nil)) {
		return fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	_, _ = x.in.Next() // This reads the end of the archive, so that whatever feeds it can finish.
	for _, h := range slices.Backward(x.folders) {
		if err := x.describe(h.Name, h); err != nil {
			return err
		}
	}
	return x.root.Rename(pendingRecord, recordFile)
}
