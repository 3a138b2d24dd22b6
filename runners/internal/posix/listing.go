package posix

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/runners"
)

// scope is the part of a folder that a transfer looks at.
type scope struct {
	// trees are taken whole; of parents, the folders above them, only the entry itself.
	trees, parents []string
}

func wholeFolder() scope { return scope{trees: []string{"."}} }

// scopeOf cuts each path short at the first element that is not a local folder.
func scopeOf(dir string, paths []string) (scope, error) {
	trees, parents := map[string]bool{}, map[string]bool{".": true}
	for _, name := range paths {
		if name = path.Clean(name); !filepath.IsLocal(name) {
			return scope{}, fmt.Errorf("%s is not inside %s", name, dir)
		}
		tree := "."
		for element := range strings.SplitSeq(name, "/") {
			parents[tree] = true
			tree = path.Join(tree, element)
			if info, err := os.Lstat(filepath.Join(dir, tree)); err != nil || !info.IsDir() {
				break
			}
		}
		trees[tree] = true
	}
	return scope{slices.Sorted(maps.Keys(trees)), slices.Sorted(maps.Keys(parents))}, nil
}

func (s scope) holds(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if _, found := slices.BinarySearch(s.trees, name); found {
			return true
		}
	}
	return slices.Contains(s.trees, ".")
}

// localFile is a file, folder or symbolic link on this machine.
type localFile struct {
	Mode          fs.FileMode
	Size, ModTime int64
	Link          string
}

func describe(info fs.FileInfo) localFile {
	file := localFile{Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}
	if runtime.GOOS == "windows" {
		// Windows knows no executable bit, and scripts must run.
		file.Mode = file.Mode.Type() | 0o755
	}
	if info.Mode().IsRegular() {
		file.Size, file.ModTime = info.Size(), info.ModTime().UnixNano()
	}
	return file
}

// listLocal leaves out sockets, pipes and devices, and what vanishes while it looks.
func listLocal(dir string, s scope) (map[string]localFile, error) {
	files := map[string]localFile{}
	add := func(name string) error {
		full := filepath.Join(dir, name)
		info, err := os.Lstat(full)
		if err != nil {
			return err
		}
		file := describe(info)
		switch file.Mode.Type() {
		case fs.ModeSymlink:
			link, err := os.Readlink(full)
			files[name] = localFile{Mode: fs.ModeSymlink, Link: filepath.ToSlash(link)}
			return err
		case 0, fs.ModeDir:
			files[name] = file
		}
		return nil
	}
	visit := func(full string, _ fs.DirEntry, err error) error {
		if err == nil {
			name, _ := filepath.Rel(dir, full)
			err = add(filepath.ToSlash(name))
		}
		if absent(err) {
			return nil
		}
		return err
	}
	var failures []error
	for _, parent := range s.parents {
		failures = append(failures, add(parent))
	}
	for _, tree := range s.trees {
		failures = append(failures, filepath.WalkDir(filepath.Join(dir, tree), visit))
	}
	return files, errors.Join(failures...)
}

// farFile is an entry of the far folder.
type farFile struct {
	// mode is fs.ModeIrregular for whatever is not a file, folder or symbolic link.
	mode         fs.FileMode
	owner, links int
	stamp        string
}

// statCommand ends each record with two slashes, which no path has.
const statCommand = `stat -c '%f %u %h|%s %i %y %z|%n//'`

// listScript tolerates status 1: files come and go, and some folders are not ours to read.
func listScript(s scope) string {
	const tolerate = "2>/dev/null || [ $? = 1 ] || exit"
	return "export LC_ALL=C TZ=UTC\nunset QUOTING_STYLE\n" +
		forEach(statCommand, s.parents, tolerate) + forEach("find", s.trees, "-exec "+statCommand+" {} + "+tolerate)
}

// listFar drops every entry whose parent is not a listed folder, so none lies behind a link.
func (h *Host) listFar(ctx context.Context, f folder, s scope) (map[string]farFile, error) {
	const gone = 66
	text, err := h.output(ctx, fmt.Sprintf("[ -d %s ] || exit %d\ncd %[1]s || exit\n%[3]s", Quote(f.far), gone, listScript(s)))
	if failure, ok := errors.AsType[*scriptError](err); ok && failure.status == gone {
		return nil, fmt.Errorf("%s: %w", f.far, runners.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	files := parseListing(text)
	if !files["."].mode.IsDir() {
		return nil, fmt.Errorf("find and stat cannot list %s", f.far)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !files[path.Dir(name)].mode.IsDir() {
			delete(files, name)
		}
	}
	return files, nil
}

func parseListing(text string) map[string]farFile {
	files := map[string]farFile{}
	for record := range strings.SplitSeq(text, "//\n") {
		fields := strings.SplitN(record, "|", 3)
		var file farFile
		var mode uint32
		if _, err := fmt.Sscanf(fields[0], "%x %d %d", &mode, &file.owner, &file.links); err != nil || len(fields) < 3 {
			continue
		}
		file.mode, file.stamp = fileMode(mode), fields[1]
		if name := path.Clean(fields[2]); !path.IsAbs(name) && !strings.HasPrefix(name+"/", "../") {
			files[name] = file
		}
	}
	return files
}

func fileMode(mode uint32) fs.FileMode {
	perm := fs.FileMode(mode).Perm()
	switch mode &^ 0o7777 {
	case 0o100000:
		return perm
	case 0o040000:
		return fs.ModeDir | perm
	case 0o120000:
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}
