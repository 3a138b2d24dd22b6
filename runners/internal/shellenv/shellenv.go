// Package shellenv treats variables and finds programs as a shell of this operating system does.
package shellenv

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Base picks from environ what every process should get.
func Base(environ []string) []string {
	var env []string
	for name := range strings.FieldsSeq(baseVariables) {
		if value, ok := Lookup(environ, name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Lookup returns the last value of a variable.
func Lookup(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); sameVariable(key, name) {
			return value, true
		}
	}
	return "", false
}

// LookPath finds a program as a shell would that has env and works in dir.
// Its error is fs.ErrPermission if there is such a file but it cannot be run.
func LookPath(name, dir string, env []string) (string, error) {
	folders := []string{"."}
	if name == filepath.Base(name) {
		path, ok := Lookup(env, "PATH")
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
		if path, err = executable(path, env); err == nil {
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

// FirstProgram returns the path of the first of names that exists, or "".
// It ignores what a relative entry of PATH would find in the user's checkout.
func FirstProgram(env []string, names ...string) string {
	path, _ := Lookup(env, "PATH")
	folders := slices.DeleteFunc(filepath.SplitList(path), func(folder string) bool { return !filepath.IsAbs(folder) })
	env = append(slices.Clip(env), "PATH="+strings.Join(folders, string(filepath.ListSeparator)))
	for _, name := range names {
		if path, err := LookPath(name, "", env); err == nil {
			return path
		}
	}
	return ""
}
