package workspace

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/internal/pathutil"
	"github.com/cuebox/cuebox/engine/internal/workspace/mirror"
)

// An archive is a tar file: the record, the tree, the base, and a checksum of all that.
// A file of the base that equals the tree's is a hard link in the archive, and only there.
const checksumFile = "sha256"

// Archive writes the workspace, with its state at creation, for Store.Restore.
// Whatever writes to the workspace should be paused meanwhile.
// What cannot be read is left out if it lies in one of savedApart, which are folders from Dir.
func (w *Workspace) Archive(ctx context.Context, out io.Writer, savedApart ...string) error {
	if w.record.Strategy == None {
		return &MoveError{"snapshot", ErrNoCopy}
	}
	r := w.record
	r.Applies = 0 // An apply belongs to the sandbox that made it.
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	a := archiver{tar.NewWriter(out), sha256.New(), r.fromRoot(savedApart)}
	err = a.addText(recordFile, string(data))
	if err == nil {
		err = a.addFolder(ctx, w.home, treeDir, func(string) bool { return false })
	}
	if err == nil && r.Track {
		err = w.archiveBase(ctx, a)
	}
	if err == nil {
		err = a.addText(checksumFile, fmt.Sprintf("%x", a.sum.Sum(nil)))
	}
	if err != nil {
		return fmt.Errorf("archive the workspace: %w", err)
	}
	return a.out.Close()
}

func (w *Workspace) archiveBase(ctx context.Context, a archiver) error {
	tree, err := openSide(w.path(treeDir))
	if err != nil {
		return err
	}
	defer tree.root.Close()
	base, err := openSide(w.path(baseDir))
	if err != nil {
		return err
	}
	defer base.root.Close()
	index := mirror.Load(w.path(baseIndex))
	return a.addFolder(ctx, w.home, baseDir, func(rel string) bool { return untouched(index, tree, base, rel) })
}

type archiver struct {
	out *tar.Writer
	sum hash.Hash
	// savedApart holds folders from the root.
	savedApart []string
}

func sumHeader(sum hash.Hash, h *tar.Header) {
	fmt.Fprintf(sum, "%c %q %q %o %d %d\n", h.Typeflag, h.Name, h.Linkname, h.Mode, h.Size, h.ModTime.UnixNano())
}

func (a archiver) add(h *tar.Header, content io.Reader) error {
	h.Format = tar.FormatPAX
	sumHeader(a.sum, h)
	if err := a.out.WriteHeader(h); err != nil || h.Size == 0 {
		return err
	}
	_, err := io.CopyN(io.MultiWriter(a.out, a.sum), content, h.Size)
	if errors.Is(err, io.EOF) {
		return errors.New("it shrank while it was being read")
	}
	return err
}

func (a archiver) addText(name, text string) error {
	return a.add(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Unix(0, 0)}, strings.NewReader(text))
}

func (a archiver) addFolder(ctx context.Context, home, folder string, inTree func(rel string) bool) error {
	top, err := os.Lstat(filepath.Join(home, folder))
	if err != nil {
		return err
	}
	if err := a.add(header(tar.TypeDir, folder, top), nil); err != nil {
		return err
	}
	return mirror.Walk(filepath.Join(home, folder), func(parent *os.Root, rel string, info fs.FileInfo) (err error) {
		h := header(tar.TypeReg, folder+"/"+rel, info)
		switch {
		case ctx.Err() != nil || !mirror.Copyable(info.Mode()):
			return ctx.Err()
		case pathutil.Within(rel, a.savedApart...) && !mirror.Readable(parent, info):
			return fs.SkipDir
		case info.IsDir():
			h.Typeflag = tar.TypeDir
		case mirror.IsLink(info.Mode()):
			h.Typeflag = tar.TypeSymlink
			if h.Linkname, err = parent.Readlink(info.Name()); err != nil {
				return err
			}
		case inTree(rel):
			h.Typeflag, h.Linkname = tar.TypeLink, treeDir+"/"+rel
		default:
			f, err := mirror.Open(parent, info.Name())
			if err != nil {
				return err
			}
			defer f.Close()
			h.Size = info.Size()
			return a.add(h, f)
		}
		return a.add(h, nil)
	})
}

// header leaves out owners, and with them the setuid and setgid bits.
func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	h := &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	if info.Mode()&fs.ModeSticky != 0 {
		h.Mode |= 0o1000
	}
	return h
}
