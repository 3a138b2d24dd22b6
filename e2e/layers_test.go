package e2e

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners/builtin"
)

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	// The first rule that a package matches says which of the module's packages it may import.
	rules := []struct{ from, to string }{
		{`^schema$`, `^$`},
		{`^spec`, `^(spec|schema)`},
		{`^runners/internal/\w+test$`, `^(runners|e2e/testbed)`},
		{`^runners`, `^runners`},
		{`^engine/event$`, `^$`},
		{`^engine/plan`, `^(spec$|spec/toposort$|runners$|engine/plan|engine/internal/(pathutil|script|rules|symbol)$)`},
		{`^engine$`, `^(spec$|runners$|runners/daemon$|engine/)`},
		{`^engine`, `^(spec$|runners$|runners/atomicfile$|engine/)`},
		{`^cmd`, `^(schema|spec|runners|engine|cmd)`},
		{`^e2e`, ``},
	}
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	assert.NilError(t, err)
	packages := 0
next:
	for line := range strings.Lines(string(listed)) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], module)
		for _, rule := range rules {
			if !regexp.MustCompile(rule.from).MatchString(name) {
				continue
			}
			packages++
			for _, imported := range fields[1:] {
				own, ours := strings.CutPrefix(imported, module)
				assert.Check(t, !ours || regexp.MustCompile(rule.to).MatchString(own), "%s imports %s", name, own)
				assert.Check(t, !strings.HasPrefix(imported, "cuelang.org/") || regexp.MustCompile(`^(spec|schema)`).MatchString(name), "%s imports CUE", name)
			}
			continue next
		}
		t.Errorf("no rule places the package %s", name)
	}
	assert.Assert(t, packages > len(rules))
}

// shippedSources parses the module's Go files, for all systems, but for tests and their tools. Keys are paths from its root.
func shippedSources(t *testing.T) map[string]*ast.File {
	t.Helper()
	sources := map[string]*ast.File{}
	assert.NilError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "e2e" || entry.Name() == "testdata" || entry.Name() == ".git"):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			sources[name], err = parser.ParseFile(token.NewFileSet(), filepath.Join("..", name), nil, parser.SkipObjectResolution)
		}
		return err
	}))
	return sources
}

func TestOnlyTheConnectorsFilesNameARunner(t *testing.T) {
	t.Parallel()
	var names []string
	for _, runner := range builtin.Runners(builtin.Options{}) {
		names = append(names, runner.Traits().Name)
	}
	// There "local" is a volume's driver, and a word of the shell.
	otherLocal := []string{"engine/plan/constrain_guard.go", "engine/internal/scriptcheck/builtins.go"}
	naming := map[string]bool{}
	for file, source := range shippedSources(t) {
		for node := range ast.Preorder(source) {
			if literal, ok := node.(*ast.BasicLit); ok && strings.HasPrefix(file, "engine/") {
				text := strings.ToLower(strings.Trim(literal.Value, "\"`"))
				if slices.Contains(names, text) && (text != "local" || !slices.Contains(otherLocal, file)) {
					naming[file] = true
				}
			}
		}
	}
	assert.DeepEqual(t, slices.Sorted(maps.Keys(naming)), []string{"engine/connector.go", "engine/internal/rules/runners.go"})
}

func TestNoTypeHasTooManyMethods(t *testing.T) {
	t.Parallel()
	const most = 44 // about 40
	// A set, since a method may be written once for each system.
	methods := map[string]map[string]bool{}
	for file, source := range shippedSources(t) {
		for _, declaration := range source.Decls {
			if method, ok := declaration.(*ast.FuncDecl); ok && method.Recv != nil {
				receiver := path.Dir(file) + "." + strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*")
				if methods[receiver] == nil {
					methods[receiver] = map[string]bool{}
				}
				methods[receiver][method.Name.Name] = true
			}
		}
	}
	assert.Assert(t, methods["engine.Engine"]["Run"])
	for receiver, names := range methods {
		limit := most
		if strings.HasPrefix(receiver, "engine") {
			limit = 40
		}
		assert.Check(t, len(names) <= limit, "%s has %d methods: give some of its work to another type", receiver, len(names))
	}
}

func TestTheRootOfTheEngineIsOnlyItsPublicFace(t *testing.T) {
	t.Parallel()
	lines := 0
	for _, file := range glob("../engine/*.go") {
		if !strings.HasSuffix(file, "_test.go") {
			content, err := os.ReadFile(file)
			assert.NilError(t, err)
			lines += strings.Count(string(content), "\n")
		}
	}
	assert.Check(t, lines > 0 && lines <= 2000, "it has %d lines: move work to a package in engine/internal", lines)
}

// The runner is a copy of the one in memory under another name. In a module of its own it can use only what is public.
func TestARunnerFromAnotherModulePassesAWholeRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	assert.NilError(t, err)
	copyWith := func(from, to string, replacements ...string) {
		content, err := os.ReadFile(filepath.Join(root, from))
		assert.NilError(t, err)
		assert.NilError(t, os.WriteFile(filepath.Join(dir, to), []byte(strings.NewReplacer(replacements...).Replace(string(content))), 0o600))
	}
	assert.NilError(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	assert.NilError(t, os.Mkdir(filepath.Join(dir, "memrunner"), 0o700))
	for _, file := range glob("../engine/internal/memrunner/*.go") {
		name := filepath.Base(file)
		copyWith("engine/internal/memrunner/"+name, "memrunner/"+name, `Name = "memory"`, `Name = "elsewhere"`)
	}
	ours := strings.TrimSuffix(module, "/")
	copyWith("go.mod", "go.mod", "module "+ours, fmt.Sprintf("module example.com/outside\nrequire %s v0.0.0\nreplace %[1]s => %q", ours, root))
	copyWith("go.sum", "go.sum")

	program := exec.CommandContext(t.Context(), "go", "run", "-buildvcs=false", ".", "project", t.TempDir())
	program.Dir = dir
	output, err := program.CombinedOutput()
	assert.NilError(t, err, "%s", output)
	assert.Equal(t, string(output), "seeded\nin an image\non the host\npassed on elsewhere, failures: [], left: []\n")
}
