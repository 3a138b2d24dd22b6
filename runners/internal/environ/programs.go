package environ

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// LookPath finds a program as a shell of this machine would that works in dir.
// Its error is fs.ErrPermission if there is such a file but it cannot be run.
func (e Env) LookPath(name, dir string) (string, error) {
	folders := []string{"."}
	if name == filepath.Base(name) {
		path, ok := e.Lookup("PATH")
		if !ok {
			path = defaultPath
		}
		folders = filepath.SplitList(path)
	}
	failure := exec.ErrNotFound
	for _, folder := range folders {
		path, err := filepath.Abs(resolve(dir, resolve(folder, name)))
		if err != nil {
			return "", err
		}
		if path, err = e.executable(path); err == nil {
			return path, nil
		} else if errors.Is(err, fs.ErrPermission) {
			failure = fs.ErrPermission
		}
	}
	return "", failure
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Program returns the path of the first of names that this machine has, or nothing.
// It ignores what a relative entry of PATH would find in the user's checkout.
func (e Env) Program(names ...string) string {
	folders := slices.DeleteFunc(filepath.SplitList(e.Get("PATH")), func(folder string) bool { return !filepath.IsAbs(folder) })
	e = append(slices.Clip(e), "PATH="+strings.Join(folders, string(filepath.ListSeparator)))
	for _, name := range names {
		if path, err := e.LookPath(name, ""); err == nil {
			return path
		}
	}
	return ""
}
