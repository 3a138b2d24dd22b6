// Package suite knows a step's tests: their files, how those are dealt out, and the reports that they write.
//
// A file is a slash-separated path in the repository. A folder counts as one, and ends in a slash.
package suite

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/spec"
)

// Files returns the test files of a step in the repository at dir, sorted. A glob that matches nothing is a [spec.Problems].
func Files(dir string, op plan.Operation) ([]string, error) {
	var (
		files    []string
		problems spec.Problems
	)
	refuse := func(message, fix string) {
		problems = append(problems, spec.Problem{Pos: op.Pos, Field: "validate.steps." + op.Name + ".tests.files", Message: message, Fix: fix})
	}
	for _, glob := range op.Step.Tests.Files {
		matches, err := match(ownFiles{os.DirFS(dir)}, glob)
		if err != nil {
			return nil, fmt.Errorf("list the test files %q: %w", glob, err)
		}
		if len(matches) == 0 {
			refuse(fmt.Sprintf("%q matches no file", glob),
				"write it relative to the spec's folder, with forward slashes, and see that workspace.exclude does not match its files")
		}
		if i := slices.IndexFunc(matches, func(file string) bool { return !utf8.ValidString(file) }); i >= 0 {
			// Engines and reports take names as JSON, which would change them.
			refuse(fmt.Sprintf("the name of %q is not UTF-8", matches[i]), "rename the file")
		}
		files = append(files, matches...)
	}
	// A folder that is given beside its own files would run them twice.
	holdsFiles := map[string]bool{}
	for _, file := range files {
		for dir := file; !IsFolder(file) && dir != "."; {
			dir = path.Dir(dir)
			holdsFiles[dir+"/"] = true
		}
	}
	files = slices.DeleteFunc(files, func(file string) bool { return holdsFiles[file] })
	slices.Sort(files)
	return slices.Compact(files), problems.Err()
}

// CheckFiles looks for a plan's test files in the checkout, so that a wrong glob costs no sandbox.
func CheckFiles(p *plan.Plan) error {
	if p.Workspace.Ref != "" {
		return nil // the checkout may have other files
	}
	for _, op := range p.Operations {
		if op.Step == nil {
			continue
		}
		if _, err := Files(p.Dir, op); err != nil {
			return err
		}
	}
	return nil
}

func match(fsys fs.FS, glob string) (files []string, err error) {
	err = doublestar.GlobWalk(fsys, path.Clean(glob), func(name string, entry fs.DirEntry) error {
		if entry.IsDir() {
			files = append(files, path.Clean(name)+"/")
		} else if !strings.HasSuffix(glob, "/") {
			files = append(files, name)
		}
		return nil
	}, doublestar.WithNoFollow())
	return files, err
}

// ownFiles hides from wildcards the folders that tools fill: hidden ones, node_modules and __pycache__. A glob can still name them.
type ownFiles struct{ fs.FS }

func (f ownFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(f.FS, name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		name := entry.Name()
		return entry.IsDir() && (strings.HasPrefix(name, ".") || name == "node_modules" || name == "__pycache__")
	}), err
}

func (f ownFiles) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.FS, name) }

// IsFolder reports whether a test file is a folder.
func IsFolder(file string) bool { return strings.HasSuffix(file, "/") }

// Arguments names files as a step that starts in the repository's folder base must.
func Arguments(files []string, base string) []string {
	arguments := make([]string, len(files))
	for i, file := range files {
		name := relative(file, base)
		// `go test` takes a bare folder for an import path, and programs take the others for options.
		if IsFolder(file) && !strings.HasPrefix(name+"/", "../") && name != "." || strings.ContainsAny(name[:1], "-+@") {
			name = "./" + name
		}
		arguments[i] = name
	}
	return arguments
}

func relative(file, base string) string {
	name, err := filepath.Rel(filepath.Clean(base), filepath.Clean(file))
	if err != nil {
		return path.Clean(file)
	}
	return filepath.ToSlash(name)
}

// How many bytes of arguments one command gets. Each leaves room for the environment and the longest script.
const (
	MaxArguments        = 384 << 10
	MaxWindowsArguments = 6 << 10
)

// Batches cuts arguments into lists of at most limit bytes. There is always at least one.
func Batches(arguments []string, limit int) (batches [][]string) {
	const overhead = 9 // a pointer and a terminator, or quotes and a space
	start, size := 0, 0
	for i, argument := range arguments {
		size += len(argument) + overhead
		if size > limit && i > start {
			batches = append(batches, arguments[start:i])
			start, size = i, len(argument)+overhead
		}
	}
	return append(batches, arguments[start:])
}

// Abbreviate names the first few of some files, for a message.
func Abbreviate(files []string) string {
	const most = 5
	if len(files) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(files[:most], ", "), len(files)-most)
	}
	return strings.Join(files, ", ")
}
