// Package owned keeps a set of generated files in a folder that may hold other people's files too.
package owned

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The manifest lists what was written, a sum and a quoted name on each line; later lines win.
const (
	manifestName   = ".cuebox-report"
	manifestHeader = "cuebox report, format 1\n"
	// unfinished stands in for the sum while a file is written, so that a crash leaves nothing unlisted.
	unfinished = "unfinished"
)

// File is a file to write. Its Name is slash-separated.
type File struct {
	Name  string
	Write func(io.Writer) error
}

// Replace writes files to dir and removes those of the call before. A file that it did not write, or that was
// edited since, is never touched: if one is in the way, nothing is changed. No link is followed out of dir.
func Replace(dir string, files []File) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	ours, err := untouched(root)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := checkFree(root, file.Name, ours); err != nil {
			return err
		}
	}
	for name := range ours {
		if err := remove(root, name); err != nil {
			return err
		}
	}
	return writeAll(root, files)
}

// Manages reports whether [Replace] has written to dir.
func Manages(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, manifestName))
	return err == nil
}

// checkFree makes sure that name will be free once our files are gone.
func checkFree(root *os.Root, name string, ours map[string]bool) error {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if ours[dir] {
			return nil
		}
	}
	switch info, err := root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !allOurs(root, name, info.IsDir(), ours):
		return inTheWay(name)
	default:
		return nil
	}
}

// allOurs reports whether name is our file, or a folder that goes with our files.
func allOurs(root *os.Root, name string, isDir bool, ours map[string]bool) bool {
	if !isDir {
		return ours[name]
	}
	entries, _ := fs.ReadDir(root.FS(), name)
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !allOurs(root, path.Join(name, entry.Name()), entry.IsDir(), ours)
	})
}

func inTheWay(name string) error {
	return fmt.Errorf("%q exists, and cuebox did not write it or it has been edited; move it, or choose another folder", name)
}

// untouched returns the files in the manifest that are still as they were written.
func untouched(root *os.Root) (map[string]bool, error) {
	info, err := root.Lstat(manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, inTheWay(manifestName)
	}
	data, err := root.ReadFile(manifestName)
	if err != nil {
		return nil, err
	}
	list, ok := strings.CutPrefix(string(data), manifestHeader)
	if !ok && len(data) > 0 {
		return nil, inTheWay(manifestName)
	}
	sums := map[string]string{}
	for line := range strings.SplitSeq(list, "\n") {
		sum, quoted, _ := strings.Cut(line, " ")
		if name, err := strconv.Unquote(quoted); err == nil {
			sums[name] = sum
		}
	}
	ours := map[string]bool{}
	for name, sum := range sums {
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() && (sum == unfinished || sum == sumOf(root, name)) {
			ours[name] = true
		}
	}
	return ours, nil
}

func sumOf(root *os.Root, name string) string {
	file, err := root.Open(name)
	if err != nil {
		return "unreadable"
	}
	defer file.Close()
	hash := sha256.New()
	_, _ = io.Copy(hash, file) // A short read gives another sum.
	return hex.EncodeToString(hash.Sum(nil))
}

// remove also removes the folders that this leaves empty.
func remove(root *os.Root, name string) error {
	if err := root.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := root.Lstat(dir); err != nil || !info.IsDir() || root.Remove(dir) != nil {
			break
		}
	}
	return nil
}

// writeAll goes on after a failure, so that one unreadable source costs only its own copy.
func writeAll(root *os.Root, files []File) error {
	manifest, err := root.Create(manifestName)
	if err != nil {
		return err
	}
	_, err = io.WriteString(manifest, manifestHeader)
	errs := []error{err}
	for _, file := range files {
		errs = append(errs, write(root, file, manifest))
	}
	return errors.Join(append(errs, manifest.Close())...)
}

func write(root *os.Root, file File, manifest io.Writer) error {
	if err := root.MkdirAll(path.Dir(file.Name), 0o777); err != nil {
		return err
	}
	out, err := root.OpenFile(file.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = fmt.Fprintf(manifest, "%s %q\n", unfinished, file.Name)
	if err := errors.Join(err, file.Write(io.MultiWriter(out, hash)), out.Close()); err != nil {
		return errors.Join(err, root.Remove(file.Name))
	}
	_, err = fmt.Fprintf(manifest, "%x %q\n", hash.Sum(nil), file.Name)
	return err
}
