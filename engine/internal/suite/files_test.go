package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/engine/plan"
)

func TestFiles(t *testing.T) {
	dir := t.TempDir()
	for name := range strings.FieldsSeq("a/x.py a/b/y.py a/z.txt c/w.py .venv/v.py node_modules/m/n.py -dash.py") {
		assert.NilError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		assert.NilError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	list := func(globs string) ([]string, error) {
		return Files(dir, plan.Operation{Name: "suite", Step: &plan.Step{Tests: plan.Tests{Files: strings.Fields(globs)}}})
	}
	for globs, want := range map[string]string{
		"**/*.py":          "-dash.py a/b/y.py a/x.py c/w.py",
		"./a/*.py a/x.py":  "a/x.py",
		"a/**":             "a/b/y.py a/x.py a/z.txt",
		"*/":               "a/ c/",
		"a/**/":            "a/ a/b/",
		"c":                "c/",
		".venv/*.py":       ".venv/v.py",
		"node_modules/*/*": "node_modules/m/n.py",
	} {
		files, err := list(globs)
		assert.NilError(t, err)
		assert.Equal(t, strings.Join(files, " "), want, globs)
	}
	_, err := list("a/*.py a/*.go")
	assert.ErrorContains(t, err, `validate.steps.suite.tests.files: "a/*.go" matches no file`)
}

func TestArguments(t *testing.T) {
	files := []string{"e2e/a b.py", "e2e/-x.py", "e2e/@y.py", "e2e/pkg/", "e2e/", "lib/", "z.py"}
	assert.DeepEqual(t, Arguments(files, "e2e"), []string{"a b.py", "./-x.py", "./@y.py", "./pkg", ".", "../lib", "../z.py"})
	assert.DeepEqual(t, Arguments(files[:1], ""), files[:1])
}

func TestBatchesKeepEveryArgumentOnce(t *testing.T) {
	var arguments []string
	for i := range 1000 {
		arguments = append(arguments, fmt.Sprintf("%0*d", 1+i%150, i))
	}
	batches := Batches(arguments, 100)
	assert.DeepEqual(t, slices.Concat(batches...), arguments)
	for _, batch := range batches {
		assert.Assert(t, len(batch) == 1 || len(batch) > 1 && len(strings.Join(batch, " ")) <= 100)
	}
	assert.Equal(t, len(Batches(nil, 100)), 1)
}
