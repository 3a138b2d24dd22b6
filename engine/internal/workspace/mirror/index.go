// Package mirror copies folder trees and keeps the copies current, touching only what differs.
// It follows no symbolic link, on either side.
package mirror

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// Stamp changes whenever a file does. Size and modification time alone can be put back.
type Stamp struct {
	Inode             uint64
	Size              int64
	Modified, Changed int64
}

// Matches reports whether both stamps are known and equal.
func (s Stamp) Matches(other Stamp) bool { return s == other && s != Stamp{} }

// Trusted reports whether a stamp is old enough that no later write can get the same one.
func (s Stamp) Trusted(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.UnixNano()-s.Changed >= int64(tick)
}

// Node records how a file, link or folder looked on both sides when it was last copied.
// An index is only a shortcut: one that is lost or out of date costs time, not correctness.
type Node struct {
	Mode     fs.FileMode
	From, To Stamp
	Target   string // of a link, as the source has it
	Children map[string]*Node

	digest *[sha256.Size]byte // of a file, where it was worked out in this process
}

// Child returns the named entry of a folder, or nil. The folder may be nil.
func (n *Node) Child(name string) *Node {
	if n == nil {
		return nil
	}
	return n.Children[name]
}

// At returns the entry at a slash-separated path below n, or nil. An empty path is n itself.
func (n *Node) At(rel string) *Node {
	for name := range strings.FieldsFuncSeq(rel, func(r rune) bool { return r == '/' }) {
		n = n.Child(name)
	}
	return n
}

// All yields everything below n with its slash-separated path, in no fixed order.
func (n *Node) All() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) { n.each("", yield) }
}

func (n *Node) each(dir string, yield func(string, *Node) bool) bool {
	for name, child := range n.Children {
		rel := join(dir, name)
		if !yield(rel, child) || !child.each(rel, yield) {
			return false
		}
	}
	return true
}

// Reverse turns the index of a copy from A to B into that of a copy from B to A.
func (n *Node) Reverse() {
	n.From, n.To = n.To, n.From
	for _, child := range n.Children {
		child.Reverse()
	}
}

// Load reads an index. It returns an empty one if the file is missing, damaged or of another format.
func Load(file string) *Node {
	data, _ := os.ReadFile(file)
	if index, ok := decodeIndex(data); ok {
		return index
	}
	return &Node{}
}

// Save writes the index to a file on the copy's filesystem. It returns once that filesystem's
// clock has moved on, so that every later write to the copy changes a stamp.
func (n *Node) Save(file string) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	first, stampErr := stampFile(file)
	_, err = f.Write(encodeIndex(n))
	if err := errors.Join(stampErr, err, f.Close()); err != nil {
		return err
	}
	return awaitTickAfter(file, first)
}

// AwaitTick gives a file a later [ChangeTime] than all that has been written on its filesystem so far.
func AwaitTick(file string) error {
	first, err := stampFile(file)
	if err != nil {
		return err
	}
	return awaitTickAfter(file, first)
}

func awaitTickAfter(file string, first Stamp) error {
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := os.Chtimes(file, time.Time{}, time.Now()); err != nil {
			return err
		}
		if latest, err := stampFile(file); err != nil || latest.Changed > first.Changed {
			return err
		}
	}
	return os.Remove(file) // Stamps mean nothing where the clock stands still.
}

// ChangeTime is one that no program can set, unlike the time of modification. A removed file has that of its folder.
func ChangeTime(file string) time.Time {
	dir := filepath.Dir(file)
	if stamp, err := stampFile(file); err == nil {
		return time.Unix(0, stamp.Changed)
	} else if dir == file {
		return time.Time{}
	}
	return ChangeTime(dir)
}

func stampFile(file string) (Stamp, error) {
	info, err := os.Lstat(file)
	if err != nil {
		return Stamp{}, err
	}
	return StampOf(filepath.Dir(file), info), nil
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// PathError says which entry of a tree could not be copied or read.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return fmt.Sprintf("%q: %v", path.Clean(e.Path), e.Err) }
func (e *PathError) Unwrap() error { return e.Err }

// at places an error, unless a deeper level already has.
func at(rel string, err error) error {
	if _, placed := errors.AsType[*PathError](err); placed || err == nil {
		return err
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &PathError{rel, err}
}
