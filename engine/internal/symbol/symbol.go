// Package symbol replaces the ${CUEBOX_…} in the strings of a plan.
package symbol

import (
	"reflect"
	"strings"
)

// Values maps symbols to their values in one sandbox, as seen from one place.
type Values map[string]string

// String replaces the symbols in text, in one pass, so that a value stays as it is whatever it holds.
func (values Values) String(text string) string {
	var result strings.Builder
	for {
		start := strings.Index(text, "${CUEBOX_")
		if start < 0 {
			return result.String() + text
		}
		end := start + strings.IndexByte(text[start:], '}') + 1
		if value, known := values[text[start:end]]; known {
			result.WriteString(text[:start] + value)
		} else {
			end = start + 1
			result.WriteString(text[:end])
		}
		text = text[end:]
	}
}

// Expand returns a copy of a part of a plan with the symbols in all its strings replaced.
func Expand[Part any](part Part, values Values) Part { return Rewrite(part, values.String) }

// Rewrite returns a deep copy of a value with change applied to every string in it, maps' keys included.
func Rewrite[Part any](part Part, change func(string) string) Part {
	rewrite(reflect.ValueOf(&part).Elem(), change)
	return part
}

// rewrite changes v in place, after giving it its own copy of whatever it shares.
func rewrite(v reflect.Value, change func(string) string) {
	copyOf := func(shared reflect.Value) reflect.Value {
		own := reflect.New(shared.Type()).Elem()
		own.Set(shared)
		rewrite(own, change)
		return own
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(change(v.String()))
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which is slow
			if v.Field(i).CanSet() {
				rewrite(v.Field(i), change)
			}
		}
	case kind == reflect.Pointer && !v.IsNil():
		v.Set(copyOf(v.Elem()).Addr())
	case kind == reflect.Slice && !v.IsNil():
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(own, v)
		for i := range own.Len() {
			rewrite(own.Index(i), change)
		}
		v.Set(own)
	case kind == reflect.Map && !v.IsNil():
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			own.SetMapIndex(copyOf(key), copyOf(value))
		}
		v.Set(own)
	}
}
