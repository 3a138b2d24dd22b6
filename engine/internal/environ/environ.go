// Package environ works on lists of NAME=value.
package environ

import (
	"slices"
	"strings"

	"github.com/cuebox/cuebox/engine/internal/rules"
)

// Caller is the environment of the program that calls the engine.
type Caller []string

// Lookup returns one variable.
func (c Caller) Lookup(name string) (value string, set bool) {
	for _, variable := range slices.Backward(c) {
		key, value, _ := strings.Cut(variable, "=")
		if rules.VariableKey(key) == rules.VariableKey(name) {
			return value, true
		}
	}
	return "", false
}

// Names returns the names of all the variables.
func (c Caller) Names() (names []string) {
	for _, variable := range c {
		names = append(names, nameOf(variable))
	}
	return names
}

// Passed returns the variables that pass_env hands on.
func (c Caller) Passed(patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(c), func(variable string) bool { return !rules.Passes(patterns, nameOf(variable)) })
}

// Merge joins lists; of each name the last stays.
func Merge(lists ...[]string) []string {
	var merged []string
	index := map[string]int{}
	for _, variable := range slices.Concat(lists...) {
		name := nameOf(variable)
		if i, seen := index[name]; seen {
			merged[i] = variable
		} else {
			index[name] = len(merged)
			merged = append(merged, variable)
		}
	}
	return merged
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}
