package seed

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cuebox/cuebox/engine/internal/session"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
	"github.com/cuebox/cuebox/runners"
)

// What seeding did to the workspace is a tar file, whose entries may have these records.
const (
	// removedRecord marks a path that seeding removed.
	removedRecord = "CUEBOX.removed"
	// wasRecord describes the file that was there before, which is nothing for "new". Without it that is not known.
	wasRecord = "CUEBOX.was"
	wasNew    = "new"
)

// listing is a workspace at one moment.
type listing map[string]listed

type listed struct {
	mode  fs.FileMode
	stamp mirror.Stamp
}

// list leaves out the folders that are saved as places, and what is in a folder that it cannot read.
func (t tree) list(folders []string) (listing, error) {
	found := listing{}
	return found, mirror.Walk(t.top(), func(parent *os.Root, rel string, info fs.FileInfo) error {
		rel = t.shortest(path.Join(t.root, rel))
		if t.omits(rel, info.IsDir()) || info.IsDir() && slices.Contains(folders, rel) || !mirror.Copyable(info.Mode()) {
			return fs.SkipDir
		}
		if !info.IsDir() {
			found[rel] = listed{info.Mode(), mirror.StampOf(parent.Name(), info)}
			return nil
		}
		if found[rel] = (listed{mode: info.Mode()}); !mirror.Readable(parent, info) {
			return fs.SkipDir
		}
		return nil
	})
}

// changesSince returns the paths that differ, parents first.
func (now listing) changesSince(earlier listing) []string {
	changed := map[string]bool{}
	for rel, entry := range now {
		if earlier[rel] != entry {
			changed[rel] = true
		}
	}
	for rel := range earlier {
		if _, stays := now[rel]; !stays {
			changed[rel] = true
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// packer writes the changes in a workspace as an archive.
type packer struct {
	session *session.Session
	tree    tree
	earlier listing
	out     *tar.Writer
}

// pack reads other users' files through the engine.
func (p packer) pack(ctx context.Context, changed, unreadable []string) error {
	for _, rel := range changed {
		if slices.Contains(unreadable, rel) {
			continue
		}
		if err := errors.Join(p.packOwn(rel), ctx.Err()); err != nil {
			return err
		}
	}
	if err := p.session.Files.ReadForeign(ctx, unreadable, p.add); err != nil {
		return err
	}
	return p.out.Close()
}

func (p packer) packOwn(rel string) error {
	file := p.tree.locate(rel)
	info, err := os.Lstat(file)
	if isMissing(err) {
		return p.add(&tar.Header{Typeflag: tar.TypeReg, Name: rel, PAXRecords: map[string]string{removedRecord: "true"}}, nil)
	} else if err != nil {
		return err
	}
	return asEntry(file, info, rel, p.add)
}

// asEntry gives a file to visit as an archive's entry of this name.
func asEntry(file string, info fs.FileInfo, name string, visit runners.Visit) error {
	target, _ := os.Readlink(file) // empty unless it is a link
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = name
	if !info.Mode().IsRegular() {
		return visit(header, nil)
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	return visit(header, content)
}

func (p packer) add(header *tar.Header, content io.Reader) error {
	header.Format, header.Uid, header.Gid = tar.FormatPAX, max(header.Uid, 0), max(header.Gid, 0)
	if was := p.was(header.Name); was != "" && header.Typeflag == tar.TypeReg {
		if header.PAXRecords == nil {
			header.PAXRecords = map[string]string{}
		}
		header.PAXRecords[wasRecord] = was
	}
	if err := p.out.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	_, err := io.CopyN(p.out, content, header.Size)
	return err
}

// was describes a file as it was before seeding, if the checkout still shows that.
func (p packer) was(rel string) string {
	earlier, existed := p.earlier[rel]
	if !existed {
		return wasNew
	}
	file := p.tree.locate(outside + rel)
	if info, err := os.Lstat(file); err != nil || info.Size() != earlier.stamp.Size || info.ModTime().UnixNano() != earlier.stamp.Modified {
		return ""
	}
	described, _ := fileDigest(file) // empty if it cannot be read
	return described
}

func eachEntry(archive io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(header, entries); err != nil {
			return err
		}
	}
}

// outdatedError says that a seed would overwrite a file that is not the one that it was made from.
type outdatedError struct{ file string }

func (e *outdatedError) Error() string {
	return "the file " + e.file + ", which seeding writes, changed"
}

// checkWritten makes sure that each file of an archive is as seeding found it or left it. In the checkout itself, none may be replaced.
func (t tree) checkWritten(archive io.Reader) error {
	return eachEntry(archive, func(header *tar.Header, content io.Reader) error {
		was, inPlace := header.PAXRecords[wasRecord], t.inPlace
		if header.Typeflag != tar.TypeReg || was == "" && !inPlace {
			return nil
		}
		now, err := fileDigest(t.locate(header.Name))
		if err != nil || now == "" && was == wasNew || now == was && !inPlace {
			return err
		}
		left := ""
		if header.PAXRecords[removedRecord] == "" {
			left, err = contentDigest(content, header.FileInfo().Mode())
		}
		if err == nil && now != left {
			return &outdatedError{header.Name}
		}
		return err
	})
}

// unpackWritten does to the tree what seeding did, and returns the paths. In the checkout itself it only adds.
func (t tree) unpackWritten(archive io.Reader) (written []string, err error) {
	root, err := os.OpenRoot(t.top())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var folders []*tar.Header
	err = eachEntry(archive, func(header *tar.Header, content io.Reader) error {
		if _, err := os.Lstat(t.locate(header.Name)); err == nil && t.inPlace {
			return nil
		}
		written, header.Name = append(written, header.Name), t.fromTop(header.Name)
		switch header.Typeflag {
		case tar.TypeLink:
			header.Linkname = t.fromTop(header.Linkname)
		case tar.TypeDir:
			folders = append(folders, header)
		}
		return unpackEntry(root, header, content)
	})
	for _, header := range slices.Backward(folders) {
		err = errors.Join(err, setAttributes(root, header))
	}
	return written, err
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := header.Name
	// A folder or file that stays one is kept, since a container may have it mounted.
	if info, err := root.Lstat(name); err == nil {
		stays := info.Mode().Type() == header.FileInfo().Mode().Type() && header.Typeflag != tar.TypeSymlink && header.Typeflag != tar.TypeLink
		if !stays || header.PAXRecords[removedRecord] != "" || !info.IsDir() && info.Mode()&0o200 == 0 {
			if err := root.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	if header.PAXRecords[removedRecord] != "" {
		return nil
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), setAttributes(root, header))
	}
	return nil
}

// setAttributes sets the owner only for root, and so gives setuid and setgid bits only to a file that has its own.
func setAttributes(root *os.Root, header *tar.Header) error {
	mode := header.FileInfo().Mode()
	if os.Geteuid() != 0 && os.Geteuid() != header.Uid || root.Lchown(header.Name, header.Uid, header.Gid) != nil {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	return errors.Join(root.Chmod(header.Name, mode), root.Chtimes(header.Name, time.Time{}, header.ModTime))
}

// revert makes these paths of a workspace as the checkout has them.
func (t tree) revert(paths []string) error {
	root, err := os.OpenRoot(t.top())
	if err != nil {
		return err
	}
	defer root.Close()
	for _, rel := range slices.Backward(paths) {
		original := filepath.Join(t.checkout, filepath.FromSlash(rel))
		info, err := os.Lstat(original)
		switch {
		case isMissing(err):
			err = root.RemoveAll(t.fromTop(rel))
		case err == nil && info.Mode().IsRegular():
			err = asEntry(original, info, t.fromTop(rel), func(header *tar.Header, content io.Reader) error { return unpackEntry(root, header, content) })
		}
		if err != nil && !isMissing(err) {
			return fmt.Errorf("take back what the last seeding wrote: %w", err)
		}
	}
	return nil
}
