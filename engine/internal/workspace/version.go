package workspace

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

const (
	maxText     = 64 << 20 // a larger file counts as binary, and is never held in memory
	sniffLength = 8000     // where git looks for a NUL byte
)

// version is one state of a file, link or folder. A nil *version is a path that does not exist.
type version struct {
	Mode   fs.FileMode `json:"mode"`
	Size   int64       `json:"size,omitempty"`
	Digest string      `json:"digest,omitempty"` // git's name for the content
	Binary bool        `json:"binary,omitempty"`

	dir, name string // where the content is; with no dir it is data
	data      string
}

func blobHash(size int64) hash.Hash {
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00", size)
	return h
}

func versionOf(mode fs.FileMode, data string) *version {
	h := blobHash(int64(len(data)))
	h.Write([]byte(data))
	return &version{Mode: mode, Size: int64(len(data)), Digest: fmt.Sprintf("%x", h.Sum(nil)), data: data}
}

// readVersion describes the entry rel of root, which info describes.
func readVersion(root *os.Root, rel string, info fs.FileInfo) (*version, error) {
	if info == nil {
		return nil, nil
	}
	mode := info.Mode() & (fs.ModeType | fs.ModePerm)
	if mirror.IsLink(mode) {
		target, err := root.Readlink(rel)
		return versionOf(mode, target), err
	}
	if !mode.IsRegular() {
		return &version{Mode: mode}, nil
	}
	f, err := mirror.Open(root, rel)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	h := blobHash(info.Size())
	head, err := io.ReadAll(io.LimitReader(io.TeeReader(f, h), sniffLength))
	if err == nil && len(head) == sniffLength {
		_, err = io.Copy(h, f)
	}
	return &version{
		Mode: mode, Size: info.Size(), Digest: fmt.Sprintf("%x", h.Sum(nil)),
		Binary: info.Size() > maxText || bytes.IndexByte(head, 0) >= 0, dir: root.Name(), name: rel,
	}, err
}

func (v *version) isFile() bool   { return v != nil && v.Mode.IsRegular() }
func (v *version) isLink() bool   { return v != nil && mirror.IsLink(v.Mode) }
func (v *version) isFolder() bool { return v != nil && v.Mode.IsDir() }
func (v *version) isBinary() bool { return v != nil && v.Binary }

func (v *version) gitMode() Mode {
	switch {
	case v.isLink():
		return Symlink
	case !v.isFile():
		return ""
	case v.Mode&0o100 != 0:
		return Executable
	}
	return Regular
}

// same reports whether git would see no difference.
func same(a, b *version) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Mode.Type() == b.Mode.Type() && a.gitMode() == b.gitMode() && a.Digest == b.Digest
}

// copyTo writes the content, and fails if it is no longer what it was: a sandbox may still be running.
func (v *version) copyTo(out io.Writer) error {
	if v.dir == "" {
		_, err := io.WriteString(out, v.data)
		return err
	}
	root, err := os.OpenRoot(v.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	in, err := mirror.Open(root, v.name)
	if err != nil {
		return err
	}
	defer in.Close()
	h := blobHash(v.Size)
	if _, err := io.Copy(io.MultiWriter(out, h), io.LimitReader(in, v.Size+1)); err != nil {
		return err
	}
	if fmt.Sprintf("%x", h.Sum(nil)) != v.Digest {
		return fmt.Errorf("%q changed while it was being read; try again once nothing writes to it", v.name)
	}
	return nil
}

func (v *version) text() (string, error) {
	if v == nil {
		return "", nil
	}
	var text strings.Builder
	text.Grow(int(v.Size))
	err := v.copyTo(&text)
	return text.String(), err
}

// create makes this version under a name that does not exist yet.
func (v *version) create(root *os.Root, name string) error {
	switch {
	case v.isFolder():
		if err := root.Mkdir(name, 0o700); err != nil {
			return err
		}
		return root.Chmod(name, v.Mode|0o700)
	case v.isLink():
		target, err := v.text()
		if err != nil {
			return err
		}
		return root.Symlink(target, name)
	}
	return v.store(root, name, v.Mode)
}

// store writes the content, durably, to a new file.
func (v *version) store(root *os.Root, name string, mode fs.FileMode) error {
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = v.copyTo(f); err == nil {
		err = errors.Join(f.Chmod(mode), f.Sync())
	}
	return errors.Join(err, f.Close())
}
