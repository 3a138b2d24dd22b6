// Package environ reads an environment that was handed over, rather than this process's own.
package environ

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Env holds NAME=value pairs, of which the last of a name counts.
type Env []string

// Lookup returns a variable's value, and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for _, pair := range slices.Backward(e) {
		if key, value, _ := strings.Cut(pair, "="); sameVariable(key, name) {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or nothing.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Base returns what every process of this machine should get.
func (e Env) Base() Env {
	var base Env
	for name := range strings.FieldsSeq(baseVariables) {
		if value, ok := e.Lookup(name); ok {
			base = append(base, name+"="+value)
		}
	}
	return base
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
