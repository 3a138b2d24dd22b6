package posix

import (
	"archive/tar"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// inbox writes what the far end sends into a local folder. It trusts none of it: it takes only
// the names that were asked for, follows no link, and makes nothing but files, folders and links.
type inbox struct {
	root     *os.Root
	known    map[string]agreed
	far      map[string]farFile
	failures []error
}

func (in *inbox) err() error {
	const shown = 5
	if more := len(in.failures) - shown; more > 0 {
		return errors.Join(append(in.failures[:shown], fmt.Errorf("and %d more", more))...)
	}
	return errors.Join(in.failures...)
}

// change runs do, which changes name, unless the way there is unsafe.
// A read-only parent is writable meanwhile.
func (in *inbox) change(name string, do func() error) error {
	// On Windows a backslash would be one more separator, and a colon names a hidden stream.
	if !filepath.IsLocal(name) || runtime.GOOS == "windows" && strings.ContainsAny(name, `\:`) {
		return fmt.Errorf("%q is not a valid name here", name)
	}
	parent := path.Dir(name)
	for folder := parent; folder != "."; folder = path.Dir(folder) {
		if info, err := in.root.Lstat(folder); err != nil {
			return err
		} else if !info.IsDir() {
			return fmt.Errorf("%s is not a folder here", folder)
		}
	}
	if info, err := in.root.Lstat(parent); err == nil && info.Mode()&0o200 == 0 && in.root.Chmod(parent, info.Mode()|0o200) == nil {
		defer func() { _ = in.root.Chmod(parent, info.Mode()) }()
	}
	return do()
}

func (in *inbox) note(name string, err error) {
	if err != nil {
		in.failures = append(in.failures, fmt.Errorf("%q: %w", name, err))
	}
}

// editedHere reports whether the local file was written after both sides last agreed.
func (in *inbox) editedHere(name string) bool {
	info, err := in.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	now, was := describe(info), in.known[name].Local
	return now.Size != was.Size || now.ModTime != was.ModTime
}

// remove leaves a folder that holds files which the far end never had.
func (in *inbox) remove(name string) {
	err := in.change(name, func() error { return in.root.Remove(name) })
	if !absent(err) && !in.known[name].Local.Mode.IsDir() {
		in.note(name, err)
	}
	delete(in.known, name)
}

func (in *inbox) makeFolder(name string) {
	// A folder that we could not enter could not be filled, or sent back.
	mode := in.far[name].mode | 0o500
	info, err := in.root.Lstat(name)
	if name == "." || err == nil && info.IsDir() && in.known[name].Local.Mode == mode {
		return
	}
	if was, known := in.known[name]; known && was.Local.Mode == mode && err != nil && !in.holdsNews(name) {
		return // It was removed here.
	}
	in.note(name, in.change(name, func() error {
		if err == nil && !info.IsDir() {
			err = errors.Join(fs.ErrNotExist, in.root.Remove(name))
		}
		if err != nil {
			if err := in.root.Mkdir(name, 0o700); err != nil {
				return err
			}
		}
		in.known[name] = agreed{Local: localFile{Mode: mode}}
		return in.root.Chmod(name, mode.Perm())
	}))
}

// holdsNews reports whether anything under the far folder is new or has changed.
func (in *inbox) holdsNews(folder string) bool {
	for name, file := range in.far {
		if was, known := in.known[name]; strings.HasPrefix(name, folder+"/") && (!known || !file.mode.IsDir() && was.FarStamp != file.stamp) {
			return true
		}
	}
	return false
}

// unpack takes from a tar stream the entries that are in wanted, which is sorted.
func (in *inbox) unpack(stream io.Reader, wanted []string) error {
	archive, written := tar.NewReader(stream), map[string]bool{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		name := path.Clean(header.Name)
		if _, asked := slices.BinarySearch(wanted, name); !asked {
			return fmt.Errorf("the host sent %q, which was not asked for", header.Name)
		}
		in.note(name, in.change(name, func() error {
			switch source := path.Clean(header.Linkname); {
			case header.Typeflag == tar.TypeReg:
				return in.writeFile(name, header, archive)
			case header.Typeflag == tar.TypeSymlink:
				return in.writeLink(name, header)
			case header.Typeflag == tar.TypeLink && written[source]:
				return in.copyFile(name, header, source)
			}
			return errors.New("it is neither a file nor a symbolic link")
		}))
		written[name] = header.Typeflag == tar.TypeReg && in.known[name].FarStamp == in.far[name].stamp
	}
}

// writeFile renames a finished draft into place: a broken transfer costs nothing,
// and a link that was there is replaced and not followed.
func (in *inbox) writeFile(name string, header *tar.Header, content io.Reader) error {
	draft := draftBeside(name)
	file, err := in.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), content)
	err = errors.Join(err, file.Close(),
		in.root.Chtimes(draft, time.Time{}, header.ModTime), in.root.Chmod(draft, fs.FileMode(header.Mode).Perm()))
	if err := in.publish(draft, name, err); err != nil {
		return err
	}
	info, err := in.root.Lstat(name)
	if err == nil {
		in.known[name] = agreed{Local: describe(info), Sum: [32]byte(hash.Sum(nil)), FarStamp: in.far[name].stamp}
	}
	return err
}

func (in *inbox) copyFile(name string, header *tar.Header, source string) error {
	file, err := in.root.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return in.writeFile(name, header, file)
}

func (in *inbox) writeLink(name string, header *tar.Header) error {
	draft := draftBeside(name)
	err := in.root.Symlink(header.Linkname, draft)
	if err != nil && runtime.GOOS == "windows" {
		// Links take a privilege there. Without it, do as Git does.
		err = in.root.WriteFile(draft, []byte(header.Linkname), 0o666)
	}
	if err = in.publish(draft, name, err); err == nil {
		in.known[name] = agreed{Local: localFile{Mode: fs.ModeSymlink, Link: header.Linkname}, FarStamp: in.far[name].stamp}
	}
	return err
}

// publish gives the draft its name, unless making it failed.
func (in *inbox) publish(draft, name string, err error) error {
	if err == nil {
		err = in.root.Rename(draft, name)
	}
	if err != nil {
		_ = in.root.Remove(draft)
	}
	return err
}

func draftBeside(name string) string { return path.Join(path.Dir(name), ".cuebox-"+rand.Text()) }
