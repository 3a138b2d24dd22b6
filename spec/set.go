package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cuebox/cuebox/spec/internal/shape"
	"github.com/cuebox/cuebox/spec/internal/source"
	"github.com/cuebox/cuebox/spec/internal/tree"
)

const setFlag = "--set"

// setting is one --set.
type setting struct {
	// profile is empty if the setting is for whichever is chosen.
	profile string
	path    []string
	value   string
}

func (s *Spec) parseSetting(pair string) (setting, error) {
	text, value, ok := strings.Cut(pair, "=")
	set := setting{path: splitPath(text), value: value}
	if !ok || slices.Contains(set.path, "") {
		return set, Problems{{Message: fmt.Sprintf("%q is not a setting", pair), Fix: "write PATH=VALUE, as in constraints.timeout=10m"}}
	}
	if set.path[0] == "profiles" && len(set.path) > 2 {
		length := longestKey(set.path[1:len(set.path)-1], func(name string) bool { return s.profiles[name] != nil || builtin(name) != nil })
		if length == 0 {
			return set, Problems{{Message: fmt.Sprintf("unknown profile %q", set.path[1]), Fix: source.Suggest(set.path[1], s.names)}}
		}
		set.profile, set.path = strings.Join(set.path[1:1+length], "."), set.path[1+length:]
		if s.profiles[set.profile] == nil {
			set.profile = builtin(set.profile).Key
		}
	}
	if set.path[0] == "extends" {
		return set, Problems{{Message: "extends cannot be set, since settings apply after it", Fix: "choose another profile with -p"}}
	}
	return set, nil
}

// splitPath splits at dots, except within double quotes.
func splitPath(text string) []string {
	parts, quoted := []string{""}, false
	for _, r := range text {
		switch {
		case r == '"':
			quoted = !quoted
		case r == '.' && !quoted:
			parts = append(parts, "")
		default:
			parts[len(parts)-1] += string(r)
		}
	}
	return parts
}

// longestKey returns how many leading parts make up the longest key that exists.
func longestKey(parts []string, exists func(string) bool) int {
	length := len(parts)
	for length > 0 && !exists(strings.Join(parts[:length], ".")) {
		length--
	}
	return length
}

// apply lays the setting over a profile, as a last child.
func (set setting) apply(profile *tree.Node) *tree.Node {
	var keys []string
	t, at := shape.Profile(), profile
	for rest := set.path; len(rest) > 0; {
		length := keyLength(rest, t, at)
		key := strings.Join(rest[:length], ".")
		keys, rest, at = append(keys, key), rest[length:], at.Get(key)
		if t.Kind == shape.Map {
			t = t.Elem
		} else {
			t = cmp.Or(t.Field(key), &shape.Type{Kind: shape.Any})
		}
	}
	value, isJSON := tree.ParseFlag(setFlag, set.value)
	if !isJSON || t.Takes(shape.String) {
		value = &tree.Node{Kind: tree.String, Pos: Position{File: setFlag}, Text: set.value}
	}
	return tree.Merge(profile, tree.Nest(value, keys...))
}

// keyLength says how many parts of a path the next key takes, since names may hold dots.
func keyLength(parts []string, t *shape.Type, at *tree.Node) int {
	if t.Kind == shape.Map && t.Elem.Takes(shape.String) {
		return len(parts)
	}
	return max(1, longestKey(parts, func(key string) bool { return at.Get(key) != nil }))
}
