package dockerfile

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Pack writes the context as a tar stream, with the Dockerfile as it now reads.
func (c *Context) Pack(w io.Writer) error {
	archive := tar.NewWriter(w)
	err := c.walk(func(name string, entry fs.DirEntry) error {
		if name == c.Name || name == ignoreName {
			return nil
		}
		header, err := c.header(name, entry)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		return c.copyContent(archive, header)
	})
	if err == nil {
		err = packText(archive, c.Name, c.text)
	}
	if err == nil && c.ignoreText != nil {
		err = packText(archive, ignoreName, c.ignoreText)
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

// Hidden returns the files that are packed although the ignore file excludes them.
func (c *Context) Hidden() []string {
	return slices.DeleteFunc([]string{c.Name, ignoreName}, func(name string) bool {
		ignored, _ := c.ignore.MatchesOrParentMatches(name)
		return !ignored
	})
}

func packText(archive *tar.Writer, name string, text []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}); err != nil {
		return err
	}
	_, err := archive.Write(text)
	return err
}

var errLinked = errors.New("a symbolic link may lead anywhere in the context")

// Digest covers the Dockerfile as it is written, and the names, modes and contents of the files that it reads.
func (c *Context) Digest() (string, error) {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q\n", c.written)
	err := c.walk(func(name string, entry fs.DirEntry) error {
		itself, below := c.reads(name)
		switch {
		case entry.Type() == fs.ModeSymlink && below && !c.ReadsEverything():
			return errLinked
		case !below && entry.IsDir():
			return fs.SkipDir
		case !itself:
			return nil
		}
		header, err := c.header(name, entry)
		if err != nil {
			return err
		}
		fmt.Fprintf(hash, "%q %c %o %d %q\n", name, header.Typeflag, header.Mode, header.Size, header.Linkname)
		return c.copyContent(hash, header)
	})
	if errors.Is(err, errLinked) {
		c.ReadEverything()
		return c.Digest()
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (c *Context) header(name string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Typeflag: tar.TypeReg}
	if runtime.GOOS == "windows" {
		header.Mode = 0o755 // Windows cannot tell which files are programs
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode().IsRegular():
		header.Size = info.Size()
	default:
		target, err := os.Readlink(filepath.Join(c.dir, name))
		if err != nil {
			return nil, err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
	}
	return header, nil
}

func (c *Context) copyContent(w io.Writer, header *tar.Header) error {
	if header.Size == 0 {
		return nil
	}
	file, err := os.Open(filepath.Join(c.dir, header.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(w, file, header.Size); err != nil {
		return fmt.Errorf("read %s: %w", header.Name, err)
	}
	return nil
}
