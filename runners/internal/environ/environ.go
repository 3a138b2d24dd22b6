// Package environ reads an environment that was handed over, rather than this process's own.
package environ

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Env holds NAME=value pairs, of which the last of a name counts.
type Env []string

// Get returns a variable's value, or nothing.
func (e Env) Get(name string) string {
	for _, pair := range slices.Backward(e) {
		key, value, _ := strings.Cut(pair, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// Filter returns the variables whose names keep accepts.
func (e Env) Filter(keep func(name string) bool) Env {
	kept := Env{}
	for _, pair := range e {
		if name, _, _ := strings.Cut(pair, "="); keep(name) {
			kept = append(kept, pair)
		}
	}
	return kept
}

// Under returns a path below the folder that a variable names, or nothing if it is unset.
func (e Env) Under(name string, elem ...string) string {
	dir := e.Get(name)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.Join(elem...))
}

// Home returns a path below the user's home folder, or nothing if that is unknown.
func (e Env) Home(elem ...string) string {
	if runtime.GOOS == "windows" {
		return e.Under("USERPROFILE", elem...)
	}
	return e.Under("HOME", elem...)
}

// LookPath finds a program on this machine, or returns nothing.
func (e Env) LookPath(program string) string {
	suffixes := []string{""}
	if runtime.GOOS == "windows" {
		suffixes = []string{".exe", ".cmd", ".bat"}
	}
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if !filepath.IsAbs(dir) {
			continue // A checkout must not be able to supply the program.
		}
		for _, suffix := range suffixes {
			path := filepath.Join(dir, program+suffix)
			if info, err := os.Stat(path); err == nil && !info.IsDir() && (suffix != "" || info.Mode()&0o111 != 0) {
				return path
			}
		}
	}
	return ""
}
