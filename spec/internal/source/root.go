package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxFileSize bounds each spec, Compose and env file.
const maxFileSize = 4 << 20

// Root is the absolute path of a repository.
type Root string

// Abs resolves a path that is written in a spec.
func (r Root) Abs(path string) string { return Resolve(string(r), path) }

// Resolve returns path if it is absolute, and else joins it to dir.
func Resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Name returns how a file is shown: slash-separated, and relative to the root if it lies inside.
func (r Root) Name(path string) string {
	path = r.Abs(path)
	if rel, err := filepath.Rel(string(r), path); err == nil && filepath.IsLocal(rel) {
		path = rel
	}
	return filepath.ToSlash(path)
}

// Find returns the absolute path of the first of these files that exists, or "".
// A broken link counts, so that it is reported and not passed over.
func (r Root) Find(paths ...string) string {
	for _, path := range paths {
		if info, err := os.Lstat(r.Abs(path)); err == nil && !info.IsDir() {
			return r.Abs(path)
		}
	}
	return ""
}

// Check says why path is not a file that can be read, if it is not.
func (r Root) Check(path string) error {
	info, err := os.Stat(r.Abs(path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Problems{r.missing(path)}
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", r.Name(path), errors.Unwrap(err))
	case info.IsDir():
		return fmt.Errorf("%s is a folder, not a file", r.Name(path))
	case !info.Mode().IsRegular() && r.Abs(path) != os.DevNull:
		return fmt.Errorf("%s is not a regular file", r.Name(path))
	}
	return nil
}

func (r Root) missing(path string) Problem {
	if target, err := os.Readlink(r.Abs(path)); err == nil {
		return Problem{Message: fmt.Sprintf("%s is a link to %s, which does not exist", r.Name(path), filepath.ToSlash(target))}
	}
	problem := Problem{Message: fmt.Sprintf("the file %s does not exist", r.Name(path))}
	dir, base := filepath.Split(r.Abs(path))
	entries, _ := os.ReadDir(dir) // only for a hint
	var siblings []string
	for _, entry := range entries {
		siblings = append(siblings, entry.Name())
	}
	if near := Nearest(base, siblings); near != "" {
		problem.Fix = fmt.Sprintf("did you mean %q?", r.Name(dir+near))
	}
	return problem
}

// Read returns a file's text as UTF-8 with LF line ends, however it was saved.
func (r Root) Read(path string) ([]byte, error) {
	if err := r.Check(path); err != nil {
		return nil, err
	}
	file, err := os.Open(r.Abs(path))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", r.Name(path), errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", r.Name(path), errors.Unwrap(err))
	}
	if len(data) > maxFileSize {
		return nil, Problems{{
			Pos:     Position{File: r.Name(path)},
			Message: fmt.Sprintf("the file is larger than the limit of %d MiB", maxFileSize>>20),
			Fix:     "move bulk data into files of its own",
		}}
	}
	return clean(r.Name(path), data)
}
