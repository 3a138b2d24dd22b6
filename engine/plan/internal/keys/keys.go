// Package keys says what becomes of each key of a Compose file: it is carried
// out, has no bearing on a sandbox, or is refused.
package keys

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Treatment is what becomes of a key.
type Treatment int

// The treatments. A key that has no rule is refused.
const (
	Refused Treatment = iota
	NoBearing
	Carried
)

// Rule is the treatment of some keys with one parent.
type Rule struct {
	// Parent is a path without names or indexes, such as "services.build"; it is empty at the top.
	Parent string
	// Keys is separated by spaces.
	Keys      string
	Treatment Treatment
	// Why is for a key that is not carried out.
	Why string
}

// Finding is a key that is set and is not carried out.
type Finding struct {
	// Key is a dotted path below the thing reviewed, such as "deploy.placement".
	Key  string
	Rule Rule
}

var rulesByPath = sync.OnceValue(func() map[string]Rule {
	byPath := map[string]Rule{}
	for _, rule := range rules {
		for key := range strings.FieldsSeq(rule.Keys) {
			byPath[join(rule.Parent, key)] = rule
		}
	}
	return byPath
})

const unknownKey = "the key is newer than this version of cuebox"

// Lookup returns the rule for a path such as "services.build.ssh".
func Lookup(path string) Rule {
	if rule, ok := rulesByPath()[canonical(path)]; ok {
		return rule
	}
	return Rule{Why: unknownKey}
}

// canonical maps the keys that share a definition to one path.
func canonical(path string) string {
	if path == "services.pre_start.per_replica" {
		return path
	}
	for _, same := range sameKeys {
		if key, ok := strings.CutPrefix(path, same.parent+"."); ok {
			return canonical(same.as + "." + key)
		}
	}
	return path
}

// Review finds what is not carried out in config, an entry of a top-level section such as "services".
func Review(section string, config any) []Finding {
	var findings []Finding
	var walk func(path string, value reflect.Value)
	walk = func(path string, value reflect.Value) {
		switch value.Kind() {
		case reflect.Pointer:
			walk(path, value.Elem())
		case reflect.Slice, reflect.Map:
			for _, element := range value.Seq2() {
				walk(path, element)
			}
		case reflect.Struct:
			for _, field := range fields(value.Type()) {
				child := value.FieldByIndex(field.index)
				if isUnset(child) {
					continue
				}
				key := join(path, field.key)
				if rule := Lookup(join(section, key)); rule.Treatment == Carried {
					walk(key, child)
				} else if !isDefault(key, child) {
					findings = append(findings, Finding{key, rule})
				}
			}
		}
	}
	walk("", reflect.ValueOf(config))
	slices.SortFunc(findings, func(a, b Finding) int { return strings.Compare(a.Key, b.Key) })
	return slices.Compact(findings)
}

func isUnset(value reflect.Value) bool {
	return value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0
}

// isDefault recognises what the loader fills in by itself.
func isDefault(key string, value reflect.Value) bool {
	return key == "depends_on.restart" || key == "ports.mode" && value.String() == "ingress"
}

type field struct {
	key   string
	index []int
}

// fieldsByType saves reading the tags of a hundred fields again for each service.
var fieldsByType sync.Map

// fields lists the keys of one of compose-go's structs, without extensions and what is not read from YAML.
func fields(t reflect.Type) []field {
	if list, ok := fieldsByType.Load(t); ok {
		return list.([]field)
	}
	var list []field
	for f := range t.Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case f.Anonymous:
			for _, inner := range fields(f.Type) {
				list = append(list, field{inner.key, slices.Concat(f.Index, inner.index)})
			}
		case !f.IsExported() || key == "-" || f.Name == "Extensions":
		case key == "":
			list = append(list, field{strings.ToLower(f.Name), f.Index})
		default:
			list = append(list, field{key, f.Index})
		}
	}
	fieldsByType.Store(t, list)
	return list
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}
