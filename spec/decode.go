package spec

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cuebox/cuebox/spec/internal/tree"
)

// decode fills a Go value from a tree that has conformed to the schema. A key
// goes to the struct field of the same name, case and underscores aside.
// What is invalid is left at its zero value.
func decode(n *tree.Node, into reflect.Value) {
	if n.Kind == tree.Invalid {
		return
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		decode(n, into.Elem())
	case reflect.Struct:
		decodeStruct(n, into)
	case reflect.Slice:
		decodeSlice(n, into)
	case reflect.Map:
		into.Set(reflect.MakeMapWithSize(into.Type(), len(n.Children)))
		for _, child := range n.Children {
			value := reflect.New(into.Type().Elem()).Elem()
			decode(child, value)
			into.SetMapIndex(reflect.ValueOf(child.Key), value)
		}
	case reflect.String:
		into.SetString(n.Text)
	case reflect.Bool:
		into.SetBool(n.True())
	case reflect.Float64:
		into.SetFloat(number(n))
	default:
		switch into.Type() {
		case reflect.TypeFor[time.Duration]():
			duration, _ := ParseDuration(n.Text) // conform has parsed it once
			into.SetInt(int64(duration))
		case reflect.TypeFor[Size]():
			size, _ := parseSize(n.Text)
			into.SetInt(int64(size))
		default:
			into.SetInt(int64(number(n)))
		}
	}
}

func decodeStruct(n *tree.Node, into reflect.Value) {
	for _, child := range n.Children {
		switch child.Key {
		case "version": // checked, and of no further use
		case "extends", "services", "shell": // read by resolve, loadCompose or checkSeeded, and decodeRun
		case "exit":
			into.FieldByName("Job").SetBool(true)
		case "run":
			run, field := decodeRun(child, n.Get("shell")), into.FieldByName("Run")
			if field.Kind() == reflect.Pointer {
				field.Set(reflect.ValueOf(&run))
			} else {
				field.Set(reflect.ValueOf(run))
			}
		default:
			decode(child, into.FieldByIndex(fieldIndex(into.Type(), child.Key)))
		}
	}
}

// fieldIndex returns the index of the struct field for a key, or nil.
func fieldIndex(t reflect.Type, key string) []int {
	key = strings.ReplaceAll(key, "_", "")
	field, _ := t.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
	return field.Index
}

func decodeRun(run, shell *tree.Node) Run {
	decoded := Run{Script: run.Text, Shell: shell.Value()}
	for _, arg := range run.Items() {
		decoded.Args = append(decoded.Args, arg.Text)
	}
	return decoded
}

// decodeSlice reads a list, or a map of things that have a Name and a Pos.
func decodeSlice(n *tree.Node, into reflect.Value) {
	children := n.Children
	if n.Kind == tree.Map && into.Type().Elem() != reflect.TypeFor[Step]() {
		children = slices.SortedFunc(slices.Values(children), func(a, b *tree.Node) int { return strings.Compare(a.Key, b.Key) })
	}
	into.Set(reflect.MakeSlice(into.Type(), len(children), len(children)))
	for i, child := range children {
		decode(child, into.Index(i))
		if n.Kind == tree.Map {
			into.Index(i).FieldByName("Name").SetString(child.Key)
			into.Index(i).FieldByName("Pos").Set(reflect.ValueOf(child.Pos))
		}
	}
}
