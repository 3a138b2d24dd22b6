package spec_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/spf13/pflag"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"

	"github.com/cuebox/cuebox/spec"
)

// TestGolden runs testdata/*.txtar. An archive holds a repository, and sections
// named "$ COMMAND ARGS" with what the command must print. -update rewrites those.
func TestGolden(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	assert.NilError(t, err)
	assert.Assert(t, len(paths) > 0)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			assert.NilError(t, err)
			files := map[string]string{}
			for _, file := range archive.Files {
				if !strings.HasPrefix(file.Name, "$ ") {
					files[file.Name] = string(file.Data)
				}
			}
			root := repository(t, files)
			for i, file := range archive.Files {
				if command, ok := strings.CutPrefix(file.Name, "$ "); ok {
					archive.Files[i].Data = []byte(run(t, root, command))
				}
			}
			golden.Assert(t, string(txtar.Format(archive)), filepath.Base(path))
		})
	}
}

func repository(t testing.TB, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	assert.NilError(t, err)
	for name, content := range files {
		path := filepath.Join(root, name)
		assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		assert.NilError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return root
}

// run carries out `init [DIR]`, `check [DIR]` or `show [DIR]`. With --only, show prints the lines that hold one of those words.
func run(t *testing.T, root, command string) string {
	t.Helper()
	var opts spec.Options
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.StringVarP(&opts.File, "file", "f", "", "")
	flags.StringArrayVar(&opts.Inputs, "input", nil, "")
	flags.StringArrayVar(&opts.Sets, "set", nil, "")
	flags.StringArrayVar(&opts.Environ, "env", nil, "")
	flags.BoolVar(&opts.ProvisionOnly, "up", false, "")
	name := flags.StringP("profile", "p", "", "")
	only := flags.StringSlice("only", []string{""}, "")
	assert.NilError(t, flags.Parse(strings.Fields(command)))
	args := flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		opts.Command, args = &spec.Run{Args: args[dash:]}, args[:dash]
	}
	dir := filepath.Join(append([]string{root}, args[1:]...)...)

	var lines []string
	var profile *spec.Profile
	var err error
	if args[0] == "init" {
		var content []byte
		if content, err = spec.Init(t.Context(), dir, opts.Environ); err == nil {
			return strings.ReplaceAll(string(content), `, shell: "powershell"`, "")
		}
	} else {
		profile, err = load(t, dir, *name, opts)
	}
	switch {
	case err != nil:
		_, isProblems := errors.AsType[spec.Problems](err)
		assert.Assert(t, isProblems, "%s: %T: %v", command, err, err)
		lines = []string{err.Error()}
	case args[0] == "check":
		lines = []string{"ok"}
		for _, warning := range profile.Warnings {
			lines = append(lines, "warning: "+warning.String())
		}
	default:
		lines = slices.DeleteFunc(flatten("", reflect.ValueOf(profile)), func(line string) bool {
			return !slices.ContainsFunc(*only, func(word string) bool { return strings.Contains(line, word) })
		})
	}
	text := strings.ReplaceAll(strings.Join(lines, "\n")+"\n", root, "$ROOT")
	return strings.ReplaceAll(text, string(filepath.Separator), "/")
}

func load(t testing.TB, dir, name string, opts spec.Options) (*spec.Profile, error) {
	s, err := spec.Load(t.Context(), dir, opts)
	if err != nil {
		return nil, err
	}
	return s.Profile(t.Context(), name)
}

// flatten prints a line for each value that is not zero.
func flatten(path string, v reflect.Value) []string {
	if v.IsZero() {
		return nil
	}
	switch value := v.Interface().(type) {
	case spec.Position, spec.Problem, spec.Variable, []string, types.ShellCommand:
		return []string{fmt.Sprintf("%s = %v", path, value)}
	}
	var lines []string
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return flatten(path, v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Anonymous {
				lines = append(lines, flatten(path, value)...)
			} else {
				lines = append(lines, flatten(strings.TrimPrefix(path+"."+field.Name, "."), value)...)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			lines = append(lines, flatten(fmt.Sprintf("%s[%d]", path, i), v.Index(i))...)
		}
	case reflect.Map:
		values := map[string]reflect.Value{}
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			lines = append(lines, flatten(path+"["+key+"]", values[key])...)
		}
	default:
		lines = []string{strings.ReplaceAll(fmt.Sprintf("%s = %v", path, v), "\n", "⏎")}
	}
	return lines
}
